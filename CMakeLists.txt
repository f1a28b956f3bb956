cmake_minimum_required(VERSION 3.29)
project(twincommit VERSION 0.9.1 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Most of a file's time, in the compiler and in clang-tidy, goes on its headers. So a few are taken together, and
# the names that are private to a file must differ within a library.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 6)
# Designated initializers leave out the members that keep their defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers)
# conda-forge's libstdc++ is configured for a glibc that lacks this call, and would time every wait by the wall clock.
add_compile_definitions(_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1)
# At each start the loader looks for every symbol of some 150 libraries through them in order. Those that have the
# most come first.
add_link_options(-lstdc++ -lc LINKER:--as-needed)

find_package(absl CONFIG REQUIRED)
find_package(Arrow CONFIG REQUIRED)
find_package(azure-identity-cpp CONFIG REQUIRED)
find_package(azure-storage-blobs-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
find_package(roaring CONFIG REQUIRED)
find_package(simdutf CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ICONV iconv REQUIRED)
find_library(THRIFT thrift REQUIRED)
find_library(XXHASH xxhash REQUIRED)

# A library of all sources under src/<folder>, which may include only what follows it here.
function(tc_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC src)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# Makes "generated/<header>.h", in which the constant is that text.
function(tc_constant header constant text)
  file(CONFIGURE OUTPUT include/generated/${header}.h @ONLY CONTENT
       "#pragma once\n#include <string_view>\nconstexpr std::string_view @constant@ = R\"text(@text@)text\";\n")
endfunction()

function(tc_embed header constant path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  tc_constant(${header} ${constant} "${text}")
endfunction()

tc_constant(version kVersion ${PROJECT_VERSION})
tc_embed(page kPage src/observe/page.html)
tc_embed(config_schema kConfigSchema twincommit.schema.json)

tc_library(tc_model model absl::strings absl::time nlohmann_json::nlohmann_json simdutf::simdutf ${ICONV})
tc_library(tc_io io tc_model spdlog::spdlog nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads
           ${XXHASH})
tc_library(tc_connector connector tc_io absl::flat_hash_map absl::strings OpenSSL::Crypto)
tc_library(tc_postgres_client clients/postgres tc_io PostgreSQL::PostgreSQL absl::strings ${XXHASH})
tc_library(tc_postgres_source sources/postgres tc_connector tc_postgres_client simdutf::simdutf)
tc_library(tc_odbc_client clients/odbc tc_io simdutf::simdutf ${CMAKE_DL_LIBS})
tc_library(tc_sqlserver_source sources/sqlserver tc_connector tc_odbc_client SQLite3::SQLite3)
tc_library(tc_oci_client clients/oci tc_io ${CMAKE_DL_LIBS})
tc_library(tc_oracle_source sources/oracle tc_connector tc_oci_client simdutf::simdutf)
tc_library(tc_db2_client clients/db2 tc_odbc_client)
tc_library(tc_db2_source sources/db2 tc_connector tc_db2_client)
tc_library(tc_postgres_target targets/postgres tc_connector tc_postgres_client)
tc_library(tc_azure_client clients/azure tc_io Azure::azure-identity Azure::azure-storage-blobs CURL::libcurl)
tc_library(tc_lake_target targets/lake tc_connector tc_azure_client Parquet::parquet_shared Arrow::arrow_shared
           roaring::roaring CURL::libcurl ${THRIFT} ZLIB::ZLIB ICU::uc ${XXHASH} simdutf::simdutf)
tc_library(tc_agent agent tc_connector ${XXHASH})
tc_library(tc_observe observe tc_agent prometheus-cpp::core)
target_include_directories(tc_observe PUBLIC ${PROJECT_BINARY_DIR}/include)
tc_library(tc_cli cli tc_observe tc_postgres_source tc_sqlserver_source tc_oracle_source tc_db2_source
           tc_postgres_target tc_lake_target simdutf::simdutf yaml-cpp::yaml-cpp)

add_library(tc_main OBJECT src/cli/main.cpp)
target_link_libraries(tc_main PUBLIC tc_cli CLI11::CLI11)
add_executable(twincommit)
target_link_libraries(twincommit PRIVATE tc_main)

add_executable(twincommit_crashing tests/system/support/crashing.cpp)
target_link_libraries(twincommit_crashing PRIVATE tc_main)

file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
add_library(fuzzers OBJECT ${fuzzer_sources})
target_include_directories(fuzzers PUBLIC tests/fuzz)
target_compile_definitions(fuzzers PUBLIC TWINCOMMIT_SEEDS="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds")
target_link_libraries(fuzzers PUBLIC tc_postgres_source tc_sqlserver_source tc_oracle_source tc_db2_source
                      tc_lake_target)
set_target_properties(fuzzers PROPERTIES UNITY_BUILD OFF)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzzers -fsanitize=fuzzer)
endif()

file(GLOB_RECURSE unit_test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
add_executable(unit_tests ${unit_test_sources})
target_include_directories(unit_tests PRIVATE tests/unit)
# rapidcheck instantiates std::aligned_storage.
target_compile_options(unit_tests PRIVATE -Wno-deprecated-declarations)
target_link_libraries(unit_tests PRIVATE tc_cli fuzzers GTest::gmock_main rapidcheck)

# Stands in for Oracle's client in the system tests.
add_library(oci_stand_in SHARED tests/system/support/oracle_live/client/stand_in.cpp)
target_include_directories(oci_stand_in PRIVATE src)
set_target_properties(oci_stand_in PROPERTIES OUTPUT_NAME clntsh LIBRARY_OUTPUT_DIRECTORY oci_stand_in)

# Stand in for Db2's client, and for its small driver, which has no db2ReadLog.
add_library(db2_stand_in_cli OBJECT tests/system/support/db2_live/client/cli.cpp)
target_include_directories(db2_stand_in_cli PUBLIC src)
set_target_properties(db2_stand_in_cli PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(db2_stand_in SHARED tests/system/support/db2_live/client/read_log.cpp)
add_library(db2_small_stand_in SHARED)
foreach(name db2_stand_in db2_small_stand_in)
  target_link_libraries(${name} PRIVATE db2_stand_in_cli)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME db2 SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${name})
endforeach()

# Preloaded by the system tests, to fill a disk or set the clock for one process.
add_library(machine_faults SHARED tests/system/support/machine_faults.cpp)
target_link_libraries(machine_faults PRIVATE ${CMAKE_DL_LIBS})
