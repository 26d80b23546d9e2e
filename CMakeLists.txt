cmake_minimum_required(VERSION 3.17)
project(torch_distributor LANGUAGES CXX)

# Sets sources, compileFlags, linkFlags and rpath. Set-up writes it, from lib/addon/setup/recipe.ts.
include("${CMAKE_BINARY_DIR}/recipe.cmake" OPTIONAL RESULT_VARIABLE recipe)
if(NOT recipe)
  message(FATAL_ERROR "Build with `npm run setup` or `npx torch-distributor setup`, which find libtorch first.")
endif()

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(torch_distributor MODULE ${sources})
target_compile_options(torch_distributor PRIVATE ${compileFlags})
target_link_options(torch_distributor PRIVATE ${linkFlags})
set_target_properties(torch_distributor PROPERTIES
  PREFIX ""
  SUFFIX ".node"
  INSTALL_RPATH "${rpath}"
  BUILD_WITH_INSTALL_RPATH ON)
