# Prints the best time of one fit by fixest. The folder has a file for each column.
# Usage: Rscript fixest.R FOLDER FORMULA THREADS WEIGHTS CLUSTER
library(fixest)
arguments <- commandArgs(trailingOnly = TRUE)
read_column <- function(path) {
  kind <- tools::file_ext(path)
  if (kind == "text") readLines(path) else readBin(path, kind, file.size(path))
}
paths <- list.files(arguments[1], full.names = TRUE)
frame <- data.frame(setNames(lapply(paths, read_column), tools::file_path_sans_ext(basename(paths))))
variable <- function(name, otherwise) if (nzchar(name)) reformulate(name) else otherwise
time_fit <- function() {
  start <- Sys.time()
  se(feols(as.formula(arguments[2]), frame, nthreads = as.integer(arguments[3]), notes = FALSE,
           warn = FALSE, weights = variable(arguments[4], NULL), vcov = variable(arguments[5], "iid")))
  as.numeric(Sys.time() - start, units = "secs")
}
times <- time_fit()
while (sum(times) < 1) times <- c(times, time_fit())
cat(min(times))
