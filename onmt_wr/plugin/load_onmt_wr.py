"""Installed into onmt/transforms/. OpenNMT-py imports every file there, and has no other hook."""

from onmt_wr.plugin.patches import install

install()
