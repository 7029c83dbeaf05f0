// Binds a struct as an immutable, picklable record that is built from keywords.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include <memory>
#include <variant>
#include <vector>

namespace perpend::bindings {

// `Owner` is the record, or a base of it.
template <class Owner, class Value>
struct Field {
  const char* name;
  Value Owner::* member;

  template <class Type>
  void define(Type& type) const {
    type.def_readonly(name, member);
  }
  void set(Owner& record, pybind11::handle value) const {
    record.*member = pybind11::cast<Value>(value);
  }
};

// A std::vector that Python sees as a read-only NumPy array, where a Field would be a list.
template <class Owner, class Number>
struct ArrayField {
  using Array = Eigen::Map<const Eigen::Matrix<Number, Eigen::Dynamic, 1>>;

  const char* name;
  std::vector<Number> Owner::* member;

  template <class Type>
  void define(Type& type) const {
    type.def_property_readonly(name, [values = member](const Owner& record) {
      return Array((record.*values).data(), std::ssize(record.*values));
    });
  }
  void set(Owner& record, pybind11::handle value) const {
    const auto array = pybind11::cast<pybind11::array_t<Number, pybind11::array::c_style>>(value);
    (record.*member).assign(array.data(), array.data() + array.size());
  }
};

template <class Owner, class Number>
ArrayField<Owner, Number> array_field(const char* name, std::vector<Number> Owner::* member) {
  return {name, member};
}

template <class Owner, class Value>
Field<Owner, Value> field(const char* name, Value Owner::* member) {
  return {name, member};
}

#define PERPEND_FIELD(Record, name) field(#name, &Record::name)
#define PERPEND_ARRAY(Record, name) array_field(#name, &Record::name)

template <class Record, class Holder = std::unique_ptr<Record>, class... Fields>
pybind11::class_<Record, Holder> bind_record(pybind11::module_& module, const char* name,
                                             Fields... fields) {
  namespace py = pybind11;
  const auto replace = [=](Record record, const py::dict& changes) {
    std::size_t known = 0;
    [[maybe_unused]] const auto set = [&](const auto& one) {
      if (!changes.contains(one.name)) return;
      one.set(record, changes[one.name]);
      ++known;
    };
    (set(fields), ...);
    if (known != changes.size()) throw py::type_error("a record was given an unknown field");
    return record;
  };
  const auto as_dict = [=]([[maybe_unused]] const py::object& record) {
    py::dict values;
    ((values[fields.name] = record.attr(fields.name)), ...);
    return values;
  };
  py::class_<Record, Holder> type(module, name);
  (fields.define(type), ...);
  type.def(py::init([=](const py::kwargs& values) { return replace({}, values); }))
      .def("replace", [=](const Record& record,
                          const py::kwargs& changes) { return replace(record, changes); })
      .def("fields", as_dict)
      .def(py::pickle([=](const py::object& record) { return as_dict(record); },
                      [=](const py::dict& values) { return replace({}, values); }));
  return type;
}

template <class Record, class Variant>
bool load_alternative(pybind11::handle object, Variant& variant) {
  static const pybind11::handle kType = pybind11::type::handle_of<Record>();
  if (!pybind11::type::handle_of(object).is(kType)) return false;
  variant = object.cast<const Record&>();
  return true;
}

// Copies a record into a variant. pybind11's own conversion tries each alternative in turn, which
// takes as long as a pass over a hundred rows.
template <class... Records>
void load_variant(pybind11::handle object, std::variant<Records...>& variant) {
  if (!(load_alternative<Records>(object, variant) || ...)) {
    throw pybind11::type_error("expected another kind of record");
  }
}

template <class Variant>
Variant to_variant(pybind11::handle object) {
  Variant variant;
  load_variant(object, variant);
  return variant;
}

}  // namespace perpend::bindings
