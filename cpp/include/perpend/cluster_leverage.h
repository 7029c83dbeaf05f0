// Powers of I - H_gg, where H_gg is the block of the hat matrix for the rows of cluster g. CR2 and
// CR3 apply them to the residuals (Bell and McCaffrey, Survey Methodology, 2002).
#pragma once

#include <Eigen/SparseCore>
#include <cstdint>
#include <optional>

#include "perpend/effect_leverage.h"
#include "perpend/model.h"

namespace perpend {

using MatrixView = Eigen::Ref<const Matrix>;
using CodesView = Eigen::Ref<const Eigen::Matrix<std::int32_t, Eigen::Dynamic, 1>>;
// The entries of a row may be in any order.
using SparseDesign = Eigen::SparseMatrix<double, Eigen::RowMajor, Index>;

// The rows (u, d2) of effect_leverage.h, each times its root weight, with a column for each row.
// The nodes of the largest set are numbered first, and the columns of G after them.
struct EffectRows {
  Eigen::Matrix<std::int32_t, Eigen::Dynamic, Eigen::Dynamic> nodes;
  Matrix values;
};

EffectRows effect_rows(const EffectLeverage& leverage, const Data& cells,
                       const Execution& execution = {});

// The rows [z e] of a design with few nonzeros, times their root weights. Z is design * factor.
struct SparseBasis {
  SparseDesign design;  // The kept columns, scaled and shifted.
  Matrix factor;
  Vector residuals;
  std::uint64_t fingerprint = 0;
};

// Gives nothing if the design is dense, or too ill-conditioned for that product.
std::optional<SparseBasis> sparse_basis(const ScaledModel& model, const Data& data,
                                        const Execution& execution = {});

// All the rows of a fit, or the fewer that ClusterStackPass gives.
struct ClusteredBasis {
  MatrixView basis;  // The rows z, times their root weights.
  CodesView clusters;
  Index num_clusters = 0;
  double noise = 0;  // The relative error of `basis`.
  // Absorbed effects are needed only if they cross the clusters. Nested ones add a projection to
  // H_gg that leaves the basis and the residuals alone.
  const EffectLeverage* leverage = nullptr;
  const EffectRows* effects = nullptr;
  // If this is set, `basis` is the factor of a SparseBasis, and there are no effects.
  const SparseDesign* design = nullptr;
};

struct AdjustedColumns {
  Matrix columns;
  // For each cluster, the least eigenvalue of I - H_gg along which the columns have a part. That of
  // residuals is near 0 only if the cluster nearly decides something, and not if it does exactly.
  Vector least_gaps;
};

// Multiplies each cluster's rows of `columns` by the pseudoinverse of (I - H_gg)^power. For dense
// rows without effects it factors a matrix as wide as the cluster, so large clusters should be
// stacked first.
AdjustedColumns adjust_for_leverage(const ClusteredBasis& rows, const MatrixView& columns,
                                    double power, const Execution& execution = {});

}  // namespace perpend
