# The data behind the two papers. samples.tsv lists each set's samples, and downloads.tsv pins their files.
# Paths are relative to the download folder, or to HALX_DATA.
#
#   samples    how many the full set has
#   cofactor   of the arcsinh transform; absent where the values are already transformed
#   column     the first marker's column, counted from 1, where markers are taken by position
#   local      CSV files with a `label` column, for a set that has no public address
#   stand_in   what takes the set's place when HALX_DATA lacks it
#   get        what to do when it is missing

levine13:
  title: Levine-13
  credit: Levine et al. 2015, as prepared by Weber and Robinson 2016
  samples: 1
  markers: [CD45, CD45RA, CD19, CD11b, CD4, CD8, CD34, CD20, CD33, CD123, CD38, CD90, CD3]
  column: 1
  cofactor: 5
  stand_in:
    file: bendall13/bendall13.fcs
    detail: bendall13, which has other marrow cells of the same study, in 20 gates
    credit: Bendall et al. 2011
    ungated: true

levine32:
  title: Levine-32
  credit: Levine et al. 2015, as prepared by Weber and Robinson 2016
  samples: 1
  markers: [CD45RA, CD133, CD19, CD22, CD11b, CD4, CD8, CD34, Flt3, CD20, CXCR4, CD235ab, CD45, CD123, CD321, CD14,
            CD33, CD47, CD11c, CD7, CD15, CD16, CD44, CD38, CD13, CD3, CD61, CD117, CD49d, HLA-DR, CD64, CD41]
  column: 5
  cofactor: 5
  stand_in:
    file: levine32_h2/levine32_h2.fcs
    detail: levine32_h2, the gated cells of one of the two donors
    credit: Levine et al. 2015
    column: 1
    cofactor: null
    ungated: false

gvhd:
  title: GvHD
  credit: FlowCAP I, Aghaeepour et al. 2013
  samples: 12
  markers: [FL1.H, FL2.H, FL3.H, FL4.H]

hsct:
  title: HSCT
  credit: FlowCAP I, Aghaeepour et al. 2013
  samples: 30
  markers: [FITC.CD45.1, PE.Ly65Mac1, PI.LiveDead, APC.CD45.2]
  local: hsct/*.csv
  get: &flowcap halx knows no address from which a script can fetch it with its labels.

dlbcl:
  title: DLBCL
  credit: FlowCAP I, Aghaeepour et al. 2013
  samples: 30
  markers: [FL1, FL2, FL4]
  local: dlbcl/*.csv
  get: *flowcap

wnv:
  title: WNV
  credit: FlowCAP I, Aghaeepour et al. 2013
  samples: 13
  get: *flowcap

nd:
  title: ND
  credit: FlowCAP I, Aghaeepour et al. 2013
  samples: 30
  get: *flowcap

hipc:
  title: HIPC
  credit: the HIPC T-cell panel, Finak et al. 2016
  samples: 62
  markers: [CCR7, CD4, CD45RA, HLADR, CD38, CD8]  # every cell is CD3+ already
  populations: [CD8 Effector, CD8 Naive, CD8 Central Memory, CD8 Effector Memory, CD8 Activated,
                CD4 Effector, CD4 Naive, CD4 Central Memory, CD4 Effector Memory, CD4 Activated]  # labels 1 to 10

krieg:
  title: Melanoma
  credit: Krieg et al. 2018
  samples: 30
  markers: [CD11b, CD11c, CD7, CD209, CD38, CD123, CD62L, CD66b, ICAM-1, CD1c, CD86, CD14, CD16, PD-L1, CD19, CD64,
            CD303, CD34, CD141, CD61, CD33, CD45, CD3, CD56, HLA-DR]
  cofactor: 5
  comparison: {case: melanoma, control: healthy}

lupus:
  title: Lupus
  credit: the HAL-x paper's cohort
  samples: 150
  get: halx knows no public deposit of it.
