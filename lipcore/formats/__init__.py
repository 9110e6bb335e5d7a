"""Readers that turn users' files and PyG objects into a validated `Graph`.

source.py        `read_graph`: a PyG `Data`, a dict of arrays or an npz
pyg.py           a PyG `Data`
npz.py           the arrays of an npz, within size limits
files.py         `read_files`: tables, workbooks, arrays and grids
opening.py       opens each file by what its first bytes show
assembly.py      joins those files into one graph, by node id
reading.py       the context that their readers share, and text decoding
node_data.py     the features and labels that a table gives
new_readings.py  a table of features for a prediction on a known graph
plausibility.py  warnings of likely markers of missing readings, and of results among the inputs
containers/      gzip, zip, workbooks, HDF5 and arrays
tables/          CSV and Parquet, and the meaning of any table
grids/           MATPOWER and pandapower files
stored.py        the safetensors file in which a data set is stored
"""

from lipcore.formats.files import read_files

__all__ = ["read_files"]
