# What the two papers report, figure by figure, and why halx's results can differ from it.
#
#   data       names in datasets.yaml; without it, the data are simulated in both the paper and halx
#   published  values by row and column, as printed
#   claim      what the paper says in words
#   published_only  rows whose methods have no Python version, and are not run here
#   gaps       reasons for a difference, other than the data

"HAL-x (Anibal et al. 2022)":
  halx_fig1:
    title: "Fig 1: a classifier's boundaries when there are too many clusters, and too few"
    claim: Too many clusters force a boundary through a dense region, which costs accuracy. Too few do not.
  halx_fig2:
    title: "Fig 2: out-of-sample accuracy against F-score"
    published:
      Clusterings: {"": "225"}
      Pearson correlation of F-score with log accuracy: {"": "0.85"}
    gaps:
      - >-
        The algorithms' parameters are in a supplement that was not available. Our ranges are guesses, fixed before
        the first run, and the correlation depends on them.
      - >-
        Pooling algorithms weakens it. A forest learns k-means' straight borders even where they are wrong, and fails
        on DBSCAN's scattered noise even where the clusters are right. Two of the paper's reviewers also noted many
        poor clusterings with high accuracy.
  halx_fig3:
    title: "Fig 3: the four stages"
    claim: Embed, find the density's modes, score pairs of clusters with a classifier, and merge.
    gaps: [The paper does not describe this figure's data.]
  halx_fig4:
    title: "Fig 4: two cuts of one tree"
    claim: At a cv-score, every pair of clusters can be told apart with at least that accuracy.
    published:
      cv-score, finer cut: {Paper's settings: "0.97"}
      cv-score, coarser cut: {Paper's settings: "0.98"}
    gaps:
      - >-
        The paper does not describe this figure's data. We show the automatic cut and the next coarser one, whose
        cv-scores follow from the overlap of our own populations.
  halx_table1:
    title: "Table 1: mean F1 on the Levine sets"
    data: [levine13, levine32]
    published:
      Cells: {Levine-13: "81,747", Levine-32: "104,184"}
      HAL-x, paper's settings: {Levine-13: "0.61", Levine-32: "0.77"}
      PARC: {Levine-13: "0.50", Levine-32: "0.73"}
      PhenoGraph: {Levine-13: "0.52", Levine-32: "0.65"}
      HDBSCAN: {Levine-13: "0.21", Levine-32: "0.15"}
    gaps:
      - The paper gives no cv-score for this table. A depth picked with the labels is a ceiling, not a result.
      - >-
        Peers run at their defaults, except that PhenoGraph uses Leiden, which can be seeded. HDBSCAN's noise counts
        as one cluster. The paper's table has no FlowSOM.
  halx_fig5:
    title: "Fig 5: run time against the number of cells"
    published:
      HAL-x, paper's settings: {Most cells finished: "10,000,000"}
      PARC: {Most cells finished: "100,000, then out of memory"}
      PhenoGraph: {Most cells finished: "100,000, then out of memory"}
      HDBSCAN: {Most cells finished: "10,000,000"}
      FlowSOM: {Most cells finished: "100,000, then out of memory"}
    gaps:
      - >-
        The paper ran on a laptop with eight cores and no time limit. Here each method has one core and a time cap,
        so a stop at that cap does not mean that the method cannot finish. `paper.runtime` sets the caps.
      - >-
        The paper does not describe its Gaussians, and its text gives no times. Its smallest downsample, 100 cells,
        holds five of each of ours, too few to find them.
      - The paper says that FlowSOM cannot label new cells. It can, so it is also run that way.
  halx_fig6:
    title: "Fig 6B to 6E: the lupus cohort at five depths"
    data: [lupus]
    published:
      Cells: {Paper's settings: "25,900,000"}
      Clusters at cv-score 0.7: {Paper's settings: "19"}
      Best cluster: {Paper's settings: "42: mature neutrophils"}
      Its AUC over cells: {Paper's settings: "0.82"}
      Its markers: {Paper's settings: "CXCR1, CD15, CXCR2, IgA, CD66ace, CD66b, CD10, CD45RO, CD24, CD16"}
    gaps:
      - >-
        The simulation plants a shift of CXCR1, CXCR2, CD15 and CD66b in aged neutrophils. Finding it tests halx, and
        says nothing about lupus.
      - The paper does not say how it held cells out. We hold out whole subjects, which gives lower AUCs than folds by cell.
      - >-
        cv-scores belong to a classifier and a data set: 0.7 is a far finer cut of our trees than of the paper's. Our
        five depths come from the tree.
  halx_s2:
    title: "Fig S2: pre-gates"
    data: [lupus]
    claim: Beads and dead cells are removed, and CD45-positive singlets kept.
    gaps: [halx finds a range on each gate's own channel in each sample. A cohort without pre-gates has no such figure.]
  halx_s4:
    title: "Fig S4: the six data sets of Fig 2"
  halx_s5:
    title: "Fig S5: t-SNE and UMAP on one set of Gaussians"
    claim: The two embeddings give very similar clusters, and UMAP is about 50% faster.
    gaps: [The UMAP layout is halx's own and the t-SNE is openTSNE's. The paper used other programs for both.]

"cytometree (Commenges et al. 2018)":
  cytometree_fig1:
    title: "Fig 1: the mixture at each gate"
    data: [hipc]
    published:
      First gate: {Paper's settings: CD4}
      Its D: {Paper's settings: "1.31"}
      Second gates: {Paper's settings: "CCR7, CCR7"}
    gaps: ["The cells are shown as a histogram, where the paper has a kernel density."]
  cytometree_fig2:
    title: "Fig 2: the tree"
    data: [hipc]
  cytometree_fig3:
    title: "Fig 3: CD4 T cells by manual and automatic gates"
    data: [hipc]
    claim: The gates are almost identical, except in one sample where a small population is not split off.
  cytometree_fig4:
    title: "Fig 4: the leaves' annotation"
    data: [hipc]
  cytometree_table1:
    title: "Table 1: ten T-cell populations in one sample"
    data: [hipc]
    published:
      CD4 Activated: {"Manual, %": "1.39", "Paper's settings, %": "2.55"}
      CD8 Activated: {"Manual, %": "1.67", "Paper's settings, %": "1.54"}
      CD4 Central Memory: {"Manual, %": "19.87", "Paper's settings, %": "19.86"}
      CD8 Central Memory: {"Manual, %": "4.00", "Paper's settings, %": "2.85"}
      CD4 Effector: {"Manual, %": "2.05", "Paper's settings, %": "1.34"}
      CD8 Effector: {"Manual, %": "7.94", "Paper's settings, %": "10.04"}
      CD4 Effector Memory: {"Manual, %": "18.34", "Paper's settings, %": "16.23"}
      CD8 Effector Memory: {"Manual, %": "9.85", "Paper's settings, %": "8.36"}
      CD4 Naive: {"Manual, %": "13.50", "Paper's settings, %": "13.95"}
      CD8 Naive: {"Manual, %": "21.39", "Paper's settings, %": "22.03"}
    gaps:
      - >-
        Our percentages are of all rows of the public file, which lists an activated cell twice: once as activated,
        and once in its memory class.
      - A population is unresolved when the tree and its annotation set no such cells apart. The paper reports that for rare ones.
  cytometree_table2:
    title: "Table 2: F-measure on FlowCAP I"
    data: [gvhd, hsct, dlbcl, wnv, nd]
    published:
      cytometree, t = 0.05: {GvHD: "0.84", HSCT: "0.90", DLBCL: "0.93", WNV: "0.83", ND: "0.88", Mean: "0.88"}
      cytometree, t = 0.1: {GvHD: "0.88", HSCT: "0.94", DLBCL: "0.93", WNV: "0.84", ND: "0.89", Mean: "0.90"}
      cytometree, t = 0.15: {GvHD: "0.92", HSCT: "0.94", DLBCL: "0.94", WNV: "0.88", ND: "0.89", Mean: "0.91"}
      cytometree, t = 0.2: {GvHD: "0.94", HSCT: "0.95", DLBCL: "0.93", WNV: "0.90", ND: "0.89", Mean: "0.92"}
      cytometree, t = 0.25: {GvHD: "0.92", HSCT: "0.95", DLBCL: "0.91", WNV: "0.89", ND: "0.89", Mean: "0.91"}
      ADICyt: {GvHD: "0.81", HSCT: "0.93", DLBCL: "0.93", WNV: "0.86", ND: "0.92", Mean: "0.89"}
      flowMeans: {GvHD: "0.88", HSCT: "0.92", DLBCL: "0.92", WNV: "0.88", ND: "0.85", Mean: "0.89"}
      FLAME: {GvHD: "0.85", HSCT: "0.94", DLBCL: "0.91", WNV: "0.80", ND: "0.90", Mean: "0.88"}
      FLOCK: {GvHD: "0.84", HSCT: "0.86", DLBCL: "0.88", WNV: "0.83", ND: "0.91", Mean: "0.86"}
    published_only: [ADICyt, flowMeans, FLAME, FLOCK]
    gaps:
      - >-
        At low thresholds the rule splits skewed single modes, and which it splits depends on how the mixture's fit
        starts. The authors' R package 2.0.6 also falls short of the paper on these GvHD files, with 0.83 at t = 0.1.
      - The smallest leaf has 5 cells, as in that package. The paper advises 50; `gating.min_cells` sets it.
  cytometree_fig5:
    title: "Fig 5: F-measure on HIPC, by centre"
    data: [hipc]
    published:
      cytometree, paper's settings: {"": "0.86"}
      FlowSOM: {"": "0.76"}
      flowMeans: {"": "0.68"}
      OpenCyto with flowDensity, supervised: {"": "0.98"}
    published_only: [flowMeans, "OpenCyto with flowDensity, supervised"]
    gaps: [FlowSOM is the Python port here. The paper does not give its number of metaclusters.]
  cytometree_fig6:
    title: "Fig 6: variance between subjects, between centres and within both"
    data: [hipc]
    claim: Automatic and manual gates vary alike, except in CD8 effector T cells.
    gaps: [Three subjects make every subject variance uncertain. The paper's text gives no values.]

"The HAL-x reviewers' questions":
  advice_downsample:
    title: How large should the downsample be?
    data: [levine13, levine32]
  advice_depth:
    title: Which cv-score?
    data: [levine13, levine32]
  advice_variants:
    title: Do the embedding and the classifier matter?
    data: [levine13, levine32]
  advice_folds:
    title: How should cells be held out for a cluster's AUC?
    data: [lupus, krieg]
