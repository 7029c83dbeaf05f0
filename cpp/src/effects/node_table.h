// Arithmetic on the columns of a NodeTable, a whole vector of them at a time.
#pragma once

#include "perpend/effect_graph.h"

namespace perpend::internal {

using Quad = Eigen::Array<double, kNodeTableMultiple, 1>;

inline Eigen::Map<Quad> quad(double* values) { return Eigen::Map<Quad>(values); }
inline Eigen::Map<const Quad> quad(const double* values) { return Eigen::Map<const Quad>(values); }

// The product of each column of `left` with the same column of `right`.
inline Vector column_products(const NodeTable& left, const NodeTable& right) {
  Vector products(left.cols());
  for (Index j = 0; j < left.cols(); j += kNodeTableMultiple) {
    Quad total = Quad::Zero();
    for (Index i = 0; i < left.rows(); ++i) total += quad(&left(i, j)) * quad(&right(i, j));
    quad(&products[j]) = total;
  }
  return products;
}

// result = base + added * diag(factors). The result may be either of the two.
inline void add_columns(const NodeTable& base, const NodeTable& added, const Vector& factors,
                        NodeTable& result) {
  for (Index j = 0; j < base.cols(); j += kNodeTableMultiple) {
    const Quad factor = quad(&factors[j]);
    for (Index i = 0; i < base.rows(); ++i) {
      quad(&result(i, j)) = quad(&base(i, j)) + (factor * quad(&added(i, j)));
    }
  }
}

}  // namespace perpend::internal
