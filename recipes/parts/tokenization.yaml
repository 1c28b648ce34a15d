# Subwords from which every line can be restored exactly, in any language.
transforms: [protect, lossless, filtertoolong]
