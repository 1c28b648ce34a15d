"""The hooks that load onmt_wr into OpenNMT-py. Every patch of OpenNMT-py is in `patches.py`."""
