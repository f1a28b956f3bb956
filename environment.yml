# The toolchain, libraries and test servers. ./dev installs them into .env/main.
name: twincommit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build and lint
  - gxx_linux-64=15.3.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - clang-tools=22.1.0
  - clang-22=22.1.0  # the built-in headers that clang-tidy parses with
  # Libraries
  - azure-identity-cpp=1.13.3
  - azure-storage-blobs-cpp=12.18.0
  - cli11=2.7.2
  - cpp-httplib=0.43.2
  - croaring=4.7.0
  - icu=78.3
  - libabseil=20260526.0
  - libarrow=25.0.0
  - libboost-headers=1.88.0  # for libthrift
  - libcurl=8.23.0
  - libiconv=1.18
  - libparquet=25.0.0
  - libpq=18.6
  - libsqlite=3.54.1
  - libthrift=0.22.0
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - simdutf=8.2.0
  - spdlog=1.17.0
  - unixodbc=2.3.14  # its headers; the library is loaded when it is needed
  - xxhash=0.8.3
  - yaml-cpp=0.8.0
  - zlib=1.3.2
  # Tests
  - freetds=1.5.16
  - gtest=1.17.0
  - rapidcheck=2023.4.13
  - postgresql=18.6
  - pgvector=0.8.1
  - python=3.12.15
  - uv=0.12.21
