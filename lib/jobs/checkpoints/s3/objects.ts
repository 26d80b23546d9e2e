import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { GetObjectRequest, S3 } from "@aws-sdk/client-s3";
import { importOptional } from "../../../support/validation/optional.js";
import { forEachAtOnce } from "./concurrency.js";

// S3 takes up to 10,000 parts of at least 5 MiB, and deletes up to 1,000 keys in a request.
const MAX_PARTS = 10_000;
const PART_BYTES = 8 * 2 ** 20;
const KEYS_IN_REQUEST = 1000;
const PARTS_AT_ONCE = 3;
/** The SDK's pauses between this many tries add up to about 45 s. It sets no limits on time by itself. */
const MAX_ATTEMPTS = 11;
const TIMEOUTS = { connectionTimeout: 10_000, socketTimeout: 60_000 };

export interface StoredObject {
  /** relative to the URL. */
  path: string;
  /** In epoch milliseconds. */
  modifiedAt: number;
}

let client: Promise<S3> | undefined;

async function createClient(): Promise<S3> {
  const { S3 } = await importOptional(
    "@aws-sdk/client-s3",
    "An s3:// path",
    // Without the catch, esbuild refuses to bundle a driver whose project lacks the package.
    () => import("@aws-sdk/client-s3").catch((error: Error) => Promise.reject(error)),
  );
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3, AWS_DEFAULT_REGION, AWS_MAX_ATTEMPTS } = process.env;
  return new S3({
    // Any region will do for a start, since S3 redirects to the bucket's own.
    region: await new S3().config.region().catch(() => AWS_DEFAULT_REGION || "us-east-1"),
    followRegionRedirects: true,
    // Other servers seldom have a host name for each bucket.
    forcePathStyle: Boolean(AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL),
    maxAttempts: AWS_MAX_ATTEMPTS ? undefined : MAX_ATTEMPTS,
    requestHandler: TIMEOUTS,
  });
}

async function readPart(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  for (let filled = 0; filled < length;) {
    const { bytesRead } = await file.read(bytes, filled, length - filled, position + filled);
    if (bytesRead === 0) throw new Error("a file became shorter while it was uploaded");
    filled += bytesRead;
  }
  return bytes;
}

const digestOfParts = (digests: Buffer[]) =>
  createHash("sha256").update(Buffer.concat(digests)).digest("hex");

/** The objects under one `s3://bucket/prefix`. Its errors name that URL. */
export class S3Objects {
  readonly url: string;
  readonly #s3: S3;
  readonly #name: string;
  readonly #prefix: string;

  static async open(url: string): Promise<S3Objects> {
    return new S3Objects(url, await (client ??= createClient()));
  }

  private constructor(url: string, s3: S3) {
    const [name, ...folders] = url.slice("s3://".length).split("/");
    this.url = url;
    this.#s3 = s3;
    this.#name = name!;
    this.#prefix = folders.map((folder) => `${folder}/`).join("");
  }

  /** The objects whose paths start with `start`. With `shallow`, one entry ending in "/" stands for each folder there. */
  async list(start: string, { shallow = false } = {}): Promise<StoredObject[]> {
    const request = {
      Bucket: this.#name,
      Prefix: this.#prefix + start,
      Delimiter: shallow ? "/" : undefined,
    };
    const found: StoredObject[] = [];
    const add = (key?: string, time?: Date) =>
      found.push({ path: key!.slice(this.#prefix.length), modifiedAt: time?.getTime() ?? 0 });
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#call(this.#s3.listObjectsV2({ ...request, ContinuationToken }));
      for (const { Key, LastModified } of page.Contents ?? []) add(Key, LastModified);
      for (const { Prefix } of page.CommonPrefixes ?? []) add(Prefix);
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
    return found;
  }

  read(path: string): Promise<string | undefined> {
    const text = this.#s3.getObject(this.#at(path)).then(
      ({ Body }) => Body!.transformToString(),
      (error: Error) => (error.name === "NoSuchKey" ? undefined : Promise.reject(error)),
    );
    return this.#call(text);
  }

  async write(path: string, Body: string | Uint8Array, abortSignal?: AbortSignal): Promise<void> {
    await this.#call(this.#s3.putObject({ ...this.#at(path), Body }, { abortSignal }));
  }

  async remove(paths: readonly string[]): Promise<void> {
    for (let first = 0; first < paths.length; first += KEYS_IN_REQUEST) {
      const Objects = paths
        .slice(first, first + KEYS_IN_REQUEST)
        .map((path) => ({ Key: this.#prefix + path }));
      const { Errors: [failure] = [] } = await this.#call(
        this.#s3.deleteObjects({ Bucket: this.#name, Delete: { Objects, Quiet: true } }),
      );
      if (failure) throw new Error(`${this.url}: ${failure.Key} could not be deleted (${failure.Message})`);
    }
  }

  /**
   * Holds only a few parts in memory, each as a buffer, since the SDK cannot retry a stream. Resolves to the file's
   * size, and to a digest that is equal for equal files.
   */
  async upload(
    path: string,
    source: string,
    abortSignal?: AbortSignal,
  ): Promise<{ size: number; digest: string }> {
    await using file = await open(source);
    const { size } = await file.stat();
    const partBytes = Math.max(PART_BYTES, Math.ceil(size / MAX_PARTS));
    const digests: Buffer[] = [];
    const part = async (index: number) => {
      const bytes = await readPart(file, index * partBytes, Math.min(partBytes, size - index * partBytes));
      digests[index] = createHash("sha256").update(bytes).digest();
      return bytes;
    };
    if (size <= partBytes) await this.write(path, await part(0), abortSignal);
    else await this.#uploadParts(path, Math.ceil(size / partBytes), part, abortSignal);
    return { size, digest: digestOfParts(digests) };
  }

  /** Gives up the uploads under `start` that a killed process left open. S3 bills for their parts. */
  async abortUploads(start: string): Promise<void> {
    const Bucket = this.#name;
    // A user's role may lack this right, and a bucket's lifecycle rule then does the same.
    const open = await this.#s3
      .listMultipartUploads({ Bucket, Prefix: this.#prefix + start })
      .catch(() => undefined);
    for (const { Key, UploadId } of open?.Uploads ?? [])
      await this.#s3.abortMultipartUpload({ Bucket, Key, UploadId }).catch(() => {});
  }

  /** The SDK retries a request, but not an answer that breaks off, so that is asked for again from where it ended. */
  async download(path: string, target: string, signal?: AbortSignal): Promise<number> {
    let start = 0;
    let IfMatch: string | undefined;
    for (let tries = 1; ; tries++) {
      const request: GetObjectRequest = {
        ...this.#at(path),
        IfMatch,
        Range: start > 0 ? `bytes=${start}-` : undefined,
      };
      const { Body, ETag } = await this.#call(this.#s3.getObject(request, { abortSignal: signal }));
      const file = createWriteStream(target, { start, flags: start > 0 ? "r+" : "w" });
      try {
        await pipeline(Body as Readable, file, { signal });
        return start + file.bytesWritten;
      } catch (error) {
        const { syscall } = error as NodeJS.ErrnoException;
        if (signal?.aborted || syscall === "write" || syscall === "open" || tries === MAX_ATTEMPTS)
          throw error;
        start += file.bytesWritten;
        IfMatch = ETag;
      }
    }
  }

  async #uploadParts(
    path: string,
    count: number,
    part: (index: number) => Promise<Buffer>,
    abortSignal?: AbortSignal,
  ): Promise<void> {
    const ChecksumAlgorithm = "CRC32";
    const { UploadId } = await this.#call(
      this.#s3.createMultipartUpload({ ...this.#at(path), ChecksumAlgorithm }),
    );
    const upload = { ...this.#at(path), UploadId };
    const Parts = Array.from({ length: count }, (_, index) => ({ PartNumber: index + 1 }));
    try {
      await forEachAtOnce(Parts, PARTS_AT_ONCE, async (entry) => {
        const request = {
          ...upload,
          ...entry,
          ChecksumAlgorithm,
          Body: await part(entry.PartNumber - 1),
        } as const;
        const { ETag, ChecksumCRC32 } = await this.#call(this.#s3.uploadPart(request, { abortSignal }));
        Object.assign(entry, { ETag, ChecksumCRC32 });
      });
      await this.#call(
        this.#s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } }, { abortSignal }),
      );
    } catch (error) {
      await this.#s3.abortMultipartUpload(upload).catch(() => {});
      throw error;
    }
  }

  #at(path: string): { Bucket: string; Key: string } {
    return { Bucket: this.#name, Key: this.#prefix + path };
  }

  #call<Value>(request: Promise<Value>): Promise<Value> {
    return request.catch((cause: NodeJS.ErrnoException) => {
      const advice = /Credentials|AccessKey|Signature/.test(cause.name)
        ? " Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
        : "";
      const reason = (cause.message || cause.code || cause.name).replace(/\.$/, "");
      throw new Error(`${this.url} cannot be used: ${reason}.${advice}`, { cause });
    });
  }
}
