"""Readers that turn users' files and PyG objects into a validated `Graph`.

source.py        `read_graph`: a PyG `Data`, a dict of arrays or an npz
pyg.py           a PyG `Data`
npz.py           the arrays of an npz, within size limits
files.py         `read_files`: CSV, Parquet, MATPOWER and pandapower files
assembly.py      joins those files into one graph, by node id
reading.py       the context that their readers share, and text decoding
node_data.py     the features and labels that a table gives
new_readings.py  a table of features for a prediction on a known graph
tables/          CSV and Parquet tables
grids/           MATPOWER and pandapower files
stored.py        the safetensors file in which a data set is stored
"""

from lipcore.formats.files import read_files

__all__ = ["read_files"]
