// Describes NumPy arrays to the core, without copying them.
#include <pybind11/numpy.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>

#include "bindings.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

Type type_of(const py::array& array) {
  const py::dtype type = array.dtype();
  const auto size = static_cast<std::size_t>(type.itemsize());
  const auto sized = [&](Type smallest) {
    return static_cast<Type>(static_cast<int>(smallest) + std::countr_zero(size));
  };
  constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';
  if (type.byteorder() != kForeignOrder && size <= 8) {
    if (type.kind() == 'f' && size >= 4) return size == 8 ? Type::float64 : Type::float32;
    if (type.kind() == 'i') return sized(Type::int8);
    if (type.kind() == 'u') return sized(Type::uint8);
    if (type.kind() == 'b') return Type::boolean;
  }
  throw py::type_error("the core reads only real numbers in native byte order");
}

class Viewer {
 public:
  Viewer(HeldData& held, Index length) : held_(held), length_(length) {}

  py::array numbers(py::handle object) {
    if (!py::isinstance<py::array>(object)) throw py::type_error("expected a NumPy array");
    auto array = py::reinterpret_borrow<py::array>(object);
    require(array.ndim() == 1 || array.ndim() == 2, "an array must have one or two dimensions");
    held_.owners.push_back(array);
    return array;
  }

  template <class Number>
  py::array_t<Number> contiguous(py::handle object, Index dimensions) {
    auto array = py::cast<py::array_t<Number, py::array::c_style>>(object);
    require(array.ndim() == dimensions, "an array has the wrong number of dimensions");
    held_.owners.push_back(array);
    return array;
  }

  const std::int32_t* codes(py::handle object) {
    const auto array = contiguous<std::int32_t>(object, 1);
    check_length(array);
    return array.data();
  }

  Column vector(py::handle object) {
    const py::array array = numbers(object);
    require(array.ndim() == 1, "expected a vector");
    return first_column(array);
  }

  void append(py::handle group) {
    if (py::isinstance<py::tuple>(group)) {
      append_coded(py::reinterpret_borrow<py::tuple>(group));
      return;
    }
    if (!py::isinstance<py::array>(group) && py::hasattr(group, "starts")) {
      append_sparse(group);
      return;
    }
    const py::array array = numbers(group);
    Column column = first_column(array);
    const Index count = array.ndim() == 2 ? array.shape(1) : 1;
    for (Index j = 0; j < count; ++j) {
      if (j > 0) column.values = static_cast<const char*>(column.values) + array.strides(1);
      held_.data.columns.push_back(column);
    }
  }

  void append_effect_set(py::handle object) {
    const auto parts = py::cast<py::tuple>(object);
    require(parts.size() == 3, "a set of effects has codes, a number of levels and slopes");
    EffectSet set{codes(parts[0]), py::cast<Index>(parts[1])};
    for (const py::handle slope : parts[2]) set.slopes.push_back(vector(slope));
    held_.data.effect_sets.push_back(std::move(set));
  }

 private:
  void check_length(const py::array& array) const {
    require(array.shape(0) == length_, "the arrays differ in length");
  }

  [[nodiscard]] Column first_column(const py::array& array) const {
    check_length(array);
    return {.values = array.data(), .stride = array.strides(0), .type = type_of(array)};
  }

  void append_coded(const py::tuple& coded) {
    Column column = coded[2].is_none() ? Column{} : vector(coded[2]);
    const auto table = contiguous<double>(coded[1], 2);
    column.codes = codes(coded[0]);
    column.num_levels = table.shape(0);
    column.table_stride = table.shape(1);
    for (Index j = 0; j < table.shape(1); ++j) {
      column.table = table.data() + (table.shape(0) > 0 ? j : 0);
      held_.data.columns.push_back(column);
    }
  }

  // The passes check each entry's column as they read it, since the caller may still edit those.
  void append_sparse(py::handle group) {
    const auto starts = contiguous<Index>(group.attr("starts"), 1);
    const auto columns = contiguous<std::int32_t>(group.attr("columns"), 1);
    const auto values = contiguous<double>(group.attr("values"), 1);
    const Index* const first = starts.data();
    require(starts.size() == length_ + 1 && first[0] >= 0 &&
                std::is_sorted(first, first + length_ + 1) &&
                first[length_] <= std::min(columns.size(), values.size()),
            "the sparse matrix is malformed");
    auto matrix =
        std::make_unique<SparseMatrix>(SparseMatrix{first, columns.data(), values.data()});
    Column column{.sparse = matrix.get()};
    held_.owners.push_back(py::capsule(matrix.release(), [](void* owned) {
      const std::unique_ptr<SparseMatrix> freed(static_cast<SparseMatrix*>(owned));
    }));
    for (const auto width = py::cast<Index>(group.attr("width")); column.sparse_column < width;
         ++column.sparse_column) {
      held_.data.columns.push_back(column);
    }
  }

  HeldData& held_;
  Index length_;
};

HeldData make_data(Index length, const py::tuple& column_groups, py::handle responses,
                   py::handle weights, bool intercept, bool ones_column, py::handle rows,
                   py::handle clusters) {
  require(length >= 0, "the length must not be negative");
  HeldData held;
  Data& data = held.data;
  Viewer viewer(held, length);
  held.owners.reserve(4);
  data.columns.reserve(16);
  if (intercept) data.columns.emplace_back();
  for (const py::handle group : column_groups) viewer.append(group);
  const Index predictors = size_of(data.columns);
  if (!responses.is_none()) viewer.append(responses);
  data.shape = {predictors, size_of(data.columns) - predictors, intercept, ones_column};
  if (ones_column) data.columns.emplace_back();
  if (!weights.is_none()) data.weights = viewer.vector(weights);
  if (!clusters.is_none()) data.clusters = viewer.codes(clusters);
  data.num_rows = length;
  if (!rows.is_none()) {
    const auto positions = viewer.contiguous<Index>(rows, 1);
    data.selection = positions.data();
    data.num_rows = positions.size();
    require(std::all_of(data.selection, data.selection + data.num_rows,
                        [&](Index position) { return position >= 0 && position < length; }),
            "a selected row is out of range");
  }
  return held;
}

HeldData make_data_with_effects(Index length, const py::tuple& column_groups, py::handle responses,
                                py::handle weights, bool intercept, bool ones_column,
                                py::handle rows, py::handle clusters,
                                const py::tuple& effect_sets) {
  HeldData held =
      make_data(length, column_groups, responses, weights, intercept, ones_column, rows, clusters);
  Viewer viewer(held, length);
  for (const py::handle set : effect_sets) viewer.append_effect_set(set);
  validate(held.data);
  return held;
}

}  // namespace

HeldData view_matrix(py::handle matrix) {
  if (!py::isinstance<py::array>(matrix)) throw py::type_error("expected a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(matrix);
  require(array.ndim() == 2, "expected a matrix");
  const py::none none;
  return make_data(array.shape(0), py::make_tuple(array), none, none, false, false, none, none);
}

void register_data(py::module_& module) {
  py::class_<HeldData>(module, "Data")
      .def_property_readonly("shape", [](const HeldData& held) { return held.data.shape; })
      .def_property_readonly("num_rows", [](const HeldData& held) { return held.data.num_rows; });
  module.def("view", &make_data).def("view", &make_data_with_effects);
}

}  // namespace perpend::bindings
