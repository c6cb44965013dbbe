find_library(SENTENCEPIECE sentencepiece REQUIRED)

thaw_module_interface(sentencepiece)
thaw_module(sentencepiece ${SENTENCEPIECE})
