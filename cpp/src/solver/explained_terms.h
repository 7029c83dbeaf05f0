// Finds the terms that one category explains in full.
//
// The rank rule aliases the last column of a dependency. In `education + C(person)` that is one
// person's dummy, and the coefficient left for education then only compares two people. So such a
// term is aliased in the dummy's place, as it is when the category is absorbed.
#pragma once

#include "perpend/solve.h"

namespace perpend::internal {

// The ascending columns of those terms, or none if `solution` has aliased them all already. Of two
// categories that explain each other, the later is listed. A term that holds the model's constant
// keeps one column for it.
Indices explained_columns(const Solution& solution, const TermStructure& terms, double tolerance,
                          const Execution& execution);

}  // namespace perpend::internal
