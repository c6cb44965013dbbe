pkg_check_modules(SENTENCEPIECE REQUIRED sentencepiece)

thaw_module(sentencepiece sentencepiece)
