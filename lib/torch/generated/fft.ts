// Written by `npm run generate`. Do not edit.
import type { Args, Factory, Int, Ints, Tensor } from "../types.js";
import { publicOperator as op } from "../dispatch/operator.js";

export const fft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_fft");
export const fft2: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_fft2");
export const fftfreq: { (...args: Args<{ n: Int; d?: number } & Factory, ["n", "d"]>): Tensor } = op("fft_fftfreq");
export const fftn: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints | null; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_fftn");
export const fftshift: { (input: Tensor, ...args: Args<{ dim?: Int | Ints | null }, ["dim"]>): Tensor } = op("fft_fftshift");
export const hfft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_hfft");
export const ifft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_ifft");
export const ifft2: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_ifft2");
export const ifftn: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints | null; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_ifftn");
export const ifftshift: { (input: Tensor, ...args: Args<{ dim?: Int | Ints | null }, ["dim"]>): Tensor } = op("fft_ifftshift");
export const ihfft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_ihfft");
export const irfft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_irfft");
export const irfft2: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_irfft2");
export const irfftn: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints | null; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_irfftn");
export const rfft: { (input: Tensor, ...args: Args<{ n?: Int | null; dim?: Int; norm?: string | null }, ["n", "dim", "norm"]>): Tensor } = op("fft_rfft");
export const rfft2: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_rfft2");
export const rfftfreq: { (...args: Args<{ n: Int; d?: number } & Factory, ["n", "d"]>): Tensor } = op("fft_rfftfreq");
export const rfftn: { (input: Tensor, ...args: Args<{ s?: Int | Ints | null; dim?: Int | Ints | null; norm?: string | null }, ["s", "dim", "norm"]>): Tensor } = op("fft_rfftn");
