"""Files that hold tables or arrays in some other form than CSV or Parquet.

archives.py   gzip and zip, and several files as one
workbook.py   the sheets of an Excel or OpenDocument workbook
arrays.py     the pandas frames and the arrays in an HDF5 file, an npz or an npy
isolation.py  runs extract.py in a process of its own, with limits
extract.py    the calls to python-calamine and h5py
choice.py     which sheet, frame or array to read
"""
