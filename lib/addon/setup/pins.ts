// The official wheels that set-up fetches. Only their libraries and headers are used, so the Python tag
// in a name does not have to match any Python on this machine.
import type { Libtorch, Variant } from "../libtorch.js";

export interface Pin {
  version: string;
  variant: Variant;
  /** The package index that publishes the wheels. */
  index: string;
  /** Each wheel's file name, and its SHA-256. */
  wheels: Record<string, string>;
}

export const supportedVersions = ["2.13", "2.14"];

/** How many minor versions lie between this one and the nearest that is supported. */
export function gapToSupported({ version }: Libtorch): number {
  const ordinal = (text: string) => text.split(".", 2).reduce((sum, part) => sum * 1000 + Number(part), 0);
  return Math.min(...supportedVersions.map((each) => Math.abs(ordinal(each) - ordinal(version))));
}

const cpu = { version: "2.13.0", variant: "cpu", index: "https://download.pytorch.org/whl/cpu" } as const;

const pins: Partial<Record<`${Variant} ${NodeJS.Architecture}`, Pin>> = {
  "cpu x64": {
    ...cpu,
    wheels: {
      "torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl":
        "6746dbcbeb526eb61330b76b41ff1b4eb848951103a892eeb080dfa2b264667b",
    },
  },
  "cpu arm64": {
    ...cpu,
    wheels: {
      "torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_aarch64.whl":
        "84453b69508ec79902f899c5ed9495acb9e2bbe9fda5f1d5d6f19e3c3842e1a7",
    },
  },
  // PyTorch with the CUDA 13 libraries that it loads, and the headers that its own include.
  "cuda x64": {
    version: "2.14.1",
    variant: "cuda",
    index: "https://pypi.org/simple",
    wheels: {
      "torch-2.14.1-cp311-cp311-manylinux_2_28_x86_64.whl":
        "305a61f61f35f128579f299c5bd33d475f6a01c6307336139632e30856c4854d",
      "nvidia_cublas-13.1.1.3-py3-none-manylinux_2_27_x86_64.whl":
        "37936a16db8fe4ac1f065c2139360608a543a09275cb1a1af612e08cfa065436",
      "nvidia_cuda_cupti-13.0.85-py3-none-manylinux_2_25_x86_64.whl":
        "4eb01c08e859bf924d222250d2e8f8b8ff6d3db4721288cf35d14252a4d933c8",
      "nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl":
        "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575",
      "nvidia_cudnn_cu13-9.24.0.43-py3-none-manylinux_2_27_x86_64.whl":
        "71f181cd810e90f9b6023b01186fe82d13d65f0ec098581ee201d39fad769e4b",
      "nvidia_cufft-12.0.0.61-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "6c44f692dce8fd5ffd3e3df134b6cdb9c2f72d99cf40b62c32dde45eea9ddad3",
      "nvidia_cufile-1.15.1.6-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "08a3ecefae5a01c7f5117351c64f17c7c62efa5fffdbe24fc7d298da19cd0b44",
      "nvidia_curand-10.4.0.35-py3-none-manylinux_2_27_x86_64.whl":
        "1aee33a5da6e1db083fe2b90082def8915f30f3248d5896bcec36a579d941bfc",
      "nvidia_cusolver-12.0.4.66-py3-none-manylinux_2_27_x86_64.whl":
        "0a759da5dea5c0ea10fd307de75cdeb59e7ea4fcb8add0924859b944babf1112",
      "nvidia_cusparse-12.6.3.3-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "2b3c89c88d01ee0e477cb7f82ef60a11a4bcd57b6b87c33f789350b59759360b",
      "nvidia_cusparselt_cu13-0.8.1-py3-none-manylinux2014_x86_64.whl":
        "786ce87568c303fadb5afcc7102d454cd3040d75f6f8626f5db460d1871f4dd0",
      "nvidia_nccl_cu13-2.30.7-py3-none-manylinux_2_18_x86_64.whl":
        "cefa7fdb9710efd0f39c5f1be1d61ff6fc9a996c451265bd7fbdcf9455ed4b50",
      "nvidia_nvjitlink-13.4.92-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl":
        "e0391f24ed94ec879b84e3da4d4ec320c879aff681f2c7a638462f7199284323",
      "nvidia_nvshmem_cu13-3.4.5-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "290f0a2ee94c9f3687a02502f3b9299a9f9fe826e6d0287ee18482e78d495b80",
      "nvidia_cuda_cccl-13.0.85-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "e0da7ad981f3a8aff08241b5bfc1af868742a63e2762f53a5171c492ef242649",
      "nvidia_cuda_crt-13.0.88-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4",
      "nvidia_cuda_runtime-13.0.96-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl":
        "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548",
    },
  },
};

export function pinFor(variant: Variant, arch = process.arch): Pin | undefined {
  return pins[`${variant} ${arch}`];
}
