# No version is asked for, because Eigen 5 refuses a request for 3.4.
find_package(Eigen3 CONFIG QUIET)
if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS 3.4)
  # The build requirement cmeel-eigen keeps Eigen inside site-packages.
  unset(Eigen3_DIR CACHE)
  find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
endif()
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "perpend needs Eigen 3.4 or later, and found ${Eigen3_VERSION}")
endif()
message(STATUS "Using Eigen ${Eigen3_VERSION} from ${Eigen3_DIR}")
find_package(Threads REQUIRED)

add_library(perpend STATIC
  src/block.cpp
  src/block_effects.cpp
  src/clusters/basis_block.cpp
  src/clusters/effect_block.cpp
  src/clusters/leverage.cpp
  src/control_groups.cpp
  src/correlated/noise_factor.cpp
  src/correlated/solve_correlated.cpp
  src/dense.cpp
  src/effects/approximate_cholesky.cpp
  src/effects/cells.cpp
  src/effects/components.cpp
  src/effects/conjugate_gradients.cpp
  src/effects/dense_rank.cpp
  src/effects/dense_schur.cpp
  src/effects/elimination.cpp
  src/effects/graph.cpp
  src/effects/laplacian.cpp
  src/effects/laplacian_cost.cpp
  src/effects/leverage.cpp
  src/effects/levels.cpp
  src/effects/like_rows.cpp
  src/effects/null_space.cpp
  src/effects/schur.cpp
  src/effects/singletons.cpp
  src/effects/sparse_cholesky.cpp
  src/effects/twins.cpp
  src/inequalities/active_set.cpp
  src/inequalities/free_columns.cpp
  src/inequalities/reduced.cpp
  src/inequalities/solve_bounded.cpp
  src/inequalities/tableau.cpp
  src/kernels/dispatch.cpp
  src/label_coding.cpp
  src/parallel.cpp
  src/passes/cluster_stacks.cpp
  src/passes/evaluate.cpp
  src/passes/factoring.cpp
  src/passes/gradient.cpp
  src/passes/hac.cpp
  src/passes/inspect.cpp
  src/passes/level_layout.cpp
  src/passes/level_sums.cpp
  src/passes/own_fits.cpp
  src/passes/pass.cpp
  src/passes/row_model.cpp
  src/passes/scores.cpp
  src/solver/absorb.cpp
  src/solver/basis.cpp
  src/solver/batches.cpp
  src/solver/dependencies.cpp
  src/solver/effect_values.cpp
  src/solver/exchange.cpp
  src/solver/explained_terms.cpp
  src/solver/factor.cpp
  src/solver/solve_from_factor.cpp
  src/solver/scaling.cpp
  src/solver/groups.cpp
  src/solver/least_norm.cpp
  src/solver/model.cpp
  src/solver/projection.cpp
  src/solver/rank.cpp
  src/solver/refine.cpp
  src/solver/reflectors.cpp
  src/solver/single_pass.cpp
  src/solver/solution.cpp
  src/solver/solve.cpp
  src/solver/statistics.cpp
  src/solver/svd.cpp
  src/solver/triangular.cpp
  src/solver/wide.cpp
  src/sparse_factor/cholesky.cpp
  src/sparse_factor/fill.cpp
  src/sparse_factor/gram.cpp
  src/sparse_factor/islands.cpp
  src/sparse_factor/least_norm.cpp
  src/sparse_factor/ordering.cpp
  src/sparse_factor/probes.cpp
  src/sparse_factor/rank.cpp
  src/sparse_factor/refine.cpp
  src/sparse_factor/scaled_rows.cpp
  src/sparse_factor/solve.cpp
  src/sparse/cross_product.cpp
  src/sparse/factoring.cpp
  src/sparse/gram.cpp
  src/sparse/hac.cpp
  src/sparse/layout.cpp
  src/sparse/long_cholesky.cpp
  src/sparse/reader.cpp
  src/sparse/row_model.cpp
  src/sparse/scores.cpp
  src/sparse/whitening.cpp
  src/sums/long_sums.cpp
  src/sums/source.cpp
  src/sums/two_float_gram.cpp
  src/windows/careful_fitter.cpp
  src/windows/lane_fitter.cpp
  src/windows/windows.cpp)
add_library(perpend::perpend ALIAS perpend)
target_compile_features(perpend PUBLIC cxx_std_20)
target_include_directories(perpend
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_link_libraries(perpend PUBLIC Eigen3::Eigen Threads::Threads)
# Matrices start on a cache line, so that no row of four numbers straddles two. A program that
# shares them must allocate in the same way, which by default would depend on its instruction set.
target_compile_definitions(perpend PUBLIC EIGEN_MAX_ALIGN_BYTES=64 EIGEN_MAX_STATIC_ALIGN_BYTES=16)

function(add_kernels variant)
  add_library(kernels_${variant} OBJECT
    src/kernels/sparse_variant.cpp src/kernels/variant.cpp src/kernels/window_variant.cpp)
  target_include_directories(kernels_${variant} PRIVATE include src)
  target_compile_definitions(kernels_${variant} PRIVATE PERPEND_VARIANT=${variant})
  gcc_flags(flags ${ARGN})
  target_compile_options(kernels_${variant} PRIVATE ${flags})
  target_sources(perpend PRIVATE $<TARGET_OBJECTS:kernels_${variant}>)
endfunction()

# The compiler is asked, since the host's processor says nothing of a cross build.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PERPEND_X86)
check_cxx_symbol_exists(__aarch64__ "" PERPEND_ARM)
if(PERPEND_ARM)
  add_kernels(neon)
else()
  add_kernels(baseline)
endif()
if(PERPEND_X86)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()

if(PERPEND_PYTHON)
  add_subdirectory(bindings)
endif()
