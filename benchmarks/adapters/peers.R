# glmnet and leaps, answering the requests that serve.py describes.
# A task does the timed work, and returns a function that lays out its answer afterwards.

suppressPackageStartupMessages({
  library(glmnet)
  library(doMC)
  library(leaps)
})
registerDoMC(parallel::detectCores())
PARALLEL_ENTRIES <- 200000 # As in common.py.

read_npy <- function(path) {
  input <- file(path, "rb")
  on.exit(close(input))
  readBin(input, "raw", 8)
  header <- readChar(input, readBin(input, "integer", size = 2))
  type <- regmatches(header, regexec("'<([if])([48])'", header))[[1]]
  shape <- scan(text = gsub(",", " ", sub(".*\\((.*)\\).*", "\\1", header)), quiet = TRUE)
  values <- readBin(input, if (type[2] == "f") "double" else "integer", prod(shape), as.integer(type[3]))
  if (length(shape) < 2) values else matrix(values, shape[1], byrow = grepl("False", header))
}

write_npy <- function(path, values) {
  if (!is.null(dim(values))) values <- as.matrix(values)
  shape <- paste0(if (is.matrix(values)) dim(values) else length(values), ",", collapse = "")
  header <- sprintf("%-117s\n", sprintf("{'descr': '<f8', 'fortran_order': True, 'shape': (%s)}", shape))
  output <- file(path, "wb")
  on.exit(close(output))
  writeBin(c(as.raw(0x93), charToRaw("NUMPY"), as.raw(c(1, 0, 118, 0)), charToRaw(header)), output)
  writeBin(as.double(values), output)
}

read_problem <- function(folder) {
  files <- list.files(folder, "npy$")
  p <- setNames(lapply(file.path(folder, files), read_npy), sub(".npy$", "", files))
  if (!is.null(p$csc)) p$X <- sparseMatrix(i = p$indices + 1, p = p$indptr, x = p$csc, dims = p$shape)
  if (!is.null(p$csr)) p$X <- sparseMatrix(j = p$indices + 1, p = p$indptr, x = p$csr, dims = p$shape)
  if (is.null(p$bounds)) p$bounds <- c(-Inf, Inf)
  p$parallel <- (if (is.matrix(p$X)) length(p$X) else length(p$indices)) >= PARALLEL_ENTRIES
  p
}

# glmnet divides the quadratic penalty by y's standard deviation, which is 1 in these problems.
# A given grid turns its early exit off.
solve_with <- function(solver, p, tol, X = p$X, y = p$y, ...) {
  control <- if (is.na(tol)) list() else list(thresh = tol, maxit = 1e9)
  family <- c("gaussian", "binomial", "poisson", "multinomial")[p$family + 1]
  if (p$tasks > 1) family <- "mgaussian"
  solver(X, y, family = family, weights = p$weights, lambda = p$lams, alpha = p$l1_ratio, standardize = FALSE,
         lower.limits = p$bounds[1], upper.limits = p$bounds[2], control = control, ...)
}

# A row for each lambda, with one class after another.
path_answer <- function(fit) {
  if (!is.list(fit$beta)) return(list(coefs = t(fit$beta), intercepts = fit$a0, lams = fit$lambda))
  list(coefs = t(do.call(rbind, fit$beta)), intercepts = t(fit$a0), lams = fit$lambda)
}

subsets <- function(p, method, sizes) {
  colnames(p$X) <- paste0("x", seq_len(ncol(p$X)))
  fit <- regsubsets(p$X, p$y, nvmax = max(sizes), method = method, really.big = TRUE)
  function() {
    rows <- matrix(0, length(sizes), ncol(p$X) + 1, dimnames = list(NULL, c("(Intercept)", colnames(p$X))))
    for (i in seq_along(sizes)) {
      found <- coef(fit, sizes[i])
      rows[i, names(found)] <- found
    }
    list(coefs = rows[, -1, drop = FALSE], intercepts = rows[, 1])
  }
}

tasks <- list(
  path = function(p, tol) {
    fit <- solve_with(glmnet, p, tol)
    function() path_answer(fit)
  },
  tune = function(p, tol) {
    if (p$fold[1] < 0) return(tune_in_time_order(p, tol))
    cv <- solve_with(cv.glmnet, p, tol, foldid = p$fold + 1, parallel = p$parallel)
    function() c(path_answer(cv$glmnet.fit), list(cv_error = cv$cvm))
  },
  relax = function(p, tol) {
    # The relaxed refits evaluate the call again elsewhere, so it must hold values and not names.
    by_value <- function(...) do.call("cv.glmnet", list(...))
    cv <- solve_with(by_value, p, tol, foldid = p$fold + 1, parallel = p$parallel, relax = TRUE)
    function() {
      best <- as.vector(coef(cv, s = "lambda.min", gamma = "gamma.min"))
      list(coefs = best[-1], intercepts = best[1])
    }
  },
  stepwise = function(p, tol) subsets(p, "forward", p$size),
  best_subset = function(p, tol) subsets(p, "exhaustive", seq_len(ncol(p$X)))
)
tasks$fixed <- tasks$path

# cv.glmnet always trains on all the other folds.
tune_in_time_order <- function(p, tol) {
  squares <- mclapply(0:max(p$fold), mc.cores = if (p$parallel) detectCores() else 1, function(k) {
    fit <- solve_with(glmnet, p, tol, p$X[p$fold < k, ], p$y[p$fold < k])
    colSums((p$y[p$fold == k] - predict(fit, p$X[p$fold == k, ]))^2)
  })
  fit <- solve_with(glmnet, p, tol)
  function() c(path_answer(fit), list(cv_error = Reduce(`+`, squares) / sum(p$fold >= 0)))
}

requests <- list(
  load = function(folder, name) {
    problem <<- read_problem(folder)
    task <<- tasks[[name]]
    gc()
    "ok"
  },
  run = function(tolerance, repeats, limit) {
    tol <- if (tolerance == "default") NA else as.numeric(tolerance)
    min(replicate(as.integer(repeats), {
      start <- Sys.time()
      answer <<- task(problem, tol)
      as.numeric(Sys.time()) - as.numeric(start)
    }))
  },
  save = function(folder) {
    unlink(folder, recursive = TRUE)
    dir.create(folder)
    arrays <- answer()
    for (name in names(arrays)) write_npy(file.path(folder, paste0(name, ".npy")), arrays[[name]])
    "ok"
  }
)

# R's first calls load and compile code, which must not count against a time limit.
invisible(cv.glmnet(as.matrix(mtcars[, -1]), mtcars$mpg))
invisible(cv.glmnet(Matrix(as.matrix(mtcars[, -1]), sparse = TRUE), mtcars$mpg))

options(error = function() quit(status = 1)) # Leaves the error as the log's last line.
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  words <- strsplit(line, "\t")[[1]]
  cat(do.call(requests[[words[1]]], as.list(words[-1])), "\n")
  flush(stdout())
}
