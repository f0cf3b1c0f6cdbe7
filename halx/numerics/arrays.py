"""Type aliases of NumPy arrays. Each alias has exactly one dtype."""

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type Int8Array = NDArray[np.int8]
type Int16Array = NDArray[np.int16]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt8Array = NDArray[np.uint8]
type UInt32Array = NDArray[np.uint32]
type IndexArray = NDArray[np.intp]
type StringArray = NDArray[np.str_]
