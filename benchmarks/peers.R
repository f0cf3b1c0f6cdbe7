# edgeR, voom and limma on many studies' tables, as diffcyt runs them. Usage: Rscript peers.R DIRECTORY
# DIRECTORY holds sheet.tsv, counts.tsv and, for limma, means.tsv, with a row for each study and sample.
suppressMessages(library(edgeR))
directory <- commandArgs(TRUE)[1]
# Return the table called `name`, split by study.
read_studies <- function(name) {
    table <- read.delim(file.path(directory, paste0(name, ".tsv")))
    split(table[-1], table$study)
}
sheets <- read_studies("sheet")
counts <- read_studies("counts")
means <- if (file.exists(file.path(directory, "means.tsv"))) read_studies("means")

for (study in names(sheets)) {
    sheet <- sheets[[study]]
    samples_per_subject <- table(sheet$subject)
    design <- model.matrix(~case, sheet)
    if (length(unique(sheet$batch)) > 1) design <- model.matrix(~ case + factor(batch), sheet)
    if (all(samples_per_subject > 1)) design <- model.matrix(~ case + factor(subject), sheet)
    compute_limma_p_values <- function(values, weights) {
        if (any(samples_per_subject > 1) && !all(samples_per_subject > 1)) {
            correlation <- duplicateCorrelation(values, design, block = sheet$subject, weights = weights)$consensus
            fit <- lmFit(values, design, weights = weights, block = sheet$subject, correlation = correlation)
        } else {
            fit <- lmFit(values, design, weights = weights)
        }
        eBayes(fit)$p.value[, 2]
    }
    cells <- DGEList(t(counts[[study]]), lib.size = sheet$cells)
    has_cells <- rowSums(cells$counts) > 0  # edgeR stops on a cluster with no cell
    with_dispersions <- estimateDisp(cells[has_cells, ], design, trend.method = "none", min.row.sum = 1)
    log_counts <- voom(cells, design)
    p_values <- list(
        edgeR = replace(rep(NA, length(has_cells)), has_cells, glmLRT(glmFit(with_dispersions, design), coef = 2)$table$PValue),
        voom = compute_limma_p_values(log_counts$E, log_counts$weights)
    )
    if (!is.null(means)) {
        values <- t(means[[study]])
        weights <- cells$counts[rep(seq_len(nrow(cells)), each = nrow(values) / nrow(cells)), ]
        p_values$limma <- suppressWarnings(compute_limma_p_values(values, pmax(weights, 1)))
        p_values$`limma, unweighted` <- suppressWarnings(compute_limma_p_values(values, NULL))
    }
    for (peer in names(p_values)) cat(peer, sprintf("%.6g", p_values[[peer]]), "\n", sep = "\t")
}
