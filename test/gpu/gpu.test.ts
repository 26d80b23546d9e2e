// One test file, so that the tests that fill the GPU's memory never run beside the others.
import "./groups.js";
import "./tensors.js";
