"""The entry points of the `onmt_*` commands and of the subcommands of `onmt_wr`.

A subcommand imports slow libraries only when it runs, so that `onmt_wr` starts quickly.
"""
