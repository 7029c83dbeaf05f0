#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "perpend/column.h"
#include "perpend/errors.h"
#include "perpend/matrix.h"

namespace perpend {

struct DataShape {
  Index num_predictors = 0;  // The intercept is one of them.
  Index num_responses = 0;
  bool intercept = false;  // The first predictor is a column of ones.
  // A column of ones comes last. The solver fits it to learn whether the predictors span a
  // constant.
  bool ones_column = false;

  [[nodiscard]] Index num_columns() const {
    return num_predictors + num_responses + (ones_column ? 1 : 0);
  }
  bool operator==(const DataShape&) const = default;
};

// A set of absorbed effects: for each level a constant, and a slope in each of some columns.
struct EffectSet {
  const std::int32_t* codes = nullptr;  // The level of each position, from 0.
  Index num_levels = 0;
  std::vector<Column> slopes;

  [[nodiscard]] Index width() const { return 1 + size_of(slopes); }
};

// A view of the rows of a problem. Whatever it points to must outlive it.
struct Data {
  DataShape shape;
  Index num_rows = 0;
  std::vector<Column> columns;  // The predictors, the responses, and the column of ones.
  std::optional<Column> weights;
  const Index* selection = nullptr;  // If set, row i lies at position selection[i] of the columns.
  // A code from 0 for each position. Only the cluster passes and solve_groups() read them.
  const std::int32_t* clusters = nullptr;
  // For a view of some of a problem's responses, the numbers left out on either side. They make
  // each column add to a fingerprint what it adds to that of the whole problem.
  Index responses_before = 0;
  Index responses_after = 0;
  // With any of these, the shape has neither an intercept nor a column of ones.
  std::vector<EffectSet> effect_sets;

  [[nodiscard]] Index position(Index row) const {
    return selection != nullptr ? selection[row] : row;
  }
};

// Throws std::invalid_argument unless the columns match the shape.
inline void validate(const Data& data) {
  const DataShape& shape = data.shape;
  require(data.num_rows >= 0 && shape.num_predictors >= (shape.intercept ? 1 : 0) &&
              shape.num_responses >= 0 && shape.num_columns() == size_of(data.columns),
          "the columns do not match the shape");
  for (const EffectSet& set : data.effect_sets) {
    require(!shape.intercept && !shape.ones_column,
            "absorbed effects leave no room for a constant");
    require(set.num_levels >= 0 && (set.codes != nullptr || data.num_rows == 0),
            "a set of effects has no levels");
  }
}

// Column j of a float or double Eigen matrix, map or block, in either storage order.
template <class Dense>
Column column_of(const Dense& matrix, Index j) {
  using Scalar = std::remove_const_t<typename Dense::Scalar>;
  static_assert(std::is_same_v<Scalar, double> || std::is_same_v<Scalar, float>);
  return {.values = matrix.data() + (j * matrix.colStride()),
          .stride = matrix.rowStride() * Index{sizeof(Scalar)},
          .type = std::is_same_v<Scalar, double> ? Type::float64 : Type::float32};
}

template <class Design, class Responses>
Data view(const Design& design, const Responses& responses, bool intercept = false) {
  require(design.rows() == responses.rows(), "the design and the responses differ in length");
  Data data;
  data.shape = {design.cols() + (intercept ? 1 : 0), responses.cols(), intercept};
  data.num_rows = design.rows();
  if (intercept) data.columns.emplace_back();
  for (Index j = 0; j < design.cols(); ++j) data.columns.push_back(column_of(design, j));
  for (Index j = 0; j < responses.cols(); ++j) data.columns.push_back(column_of(responses, j));
  return data;
}

}  // namespace perpend
