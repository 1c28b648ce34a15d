"""Translation of files and pipes: plain text, and structured documents."""
