# The compiler and libraries of the portable packages, from conda-forge. They need no glibc newer than 2.28.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - fmt=9.1
  - giflib=5
  - isa-l
  - libexif
  - libgrpc=1.51
  - libjpeg-turbo
  - libpng
  - libprotobuf=3.21
  - libwebp-base
  - re2
  - simdjson=3
  - snappy
  - yaml-cpp
  - zlib
