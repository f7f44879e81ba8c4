import { setTimeout as sleep } from "node:timers/promises";
import { S3Client } from "@aws-sdk/client-s3";
import { computeBackoffMs } from "../../util/backoff.ts";
import { createLimiter, type Limiter } from "../../util/concurrency.ts";
import { FdeError } from "../../util/errors.ts";
import { addMd5Checksums } from "./checksum.ts";
import { diagnoseMissingCredentials } from "./credentials.ts";
import { MISSING_CREDENTIALS_ERROR, S3Error, type S3Failure, toS3Failure } from "./errors.ts";
import type { S3Address, Tuning } from "./settings.ts";

const MIN_ATTEMPTS = 3;
const INITIAL_BACKOFF_MS = 50;

/** The connection to one bucket. `request` limits the concurrency of all requests, retries them and maps errors. */
export class Bucket {
  readonly name: string;
  /** The server's name in error messages. */
  readonly server: string;
  readonly tuning: Tuning;
  readonly client: S3Client;
  readonly #limiter: Limiter;
  #region: string;
  #hasResponded = false;
  #lastOutage: S3Failure | undefined;
  #credentialsDiagnosis: Promise<S3Failure> | undefined;
  #isClosed = false;

  constructor(name: string, { endpoint, region, forcePathStyle }: S3Address, tuning: Tuning) {
    this.name = name;
    this.server = endpoint ?? "AWS S3";
    this.tuning = tuning;
    this.#limiter = createLimiter(tuning.requestConcurrency);
    this.#region = region;
    this.client = new S3Client({
      endpoint,
      forcePathStyle,
      region: async () => this.#region,
      // The SDK retries neither a 409 nor an interrupted download, and would hide its retries from `create`.
      maxAttempts: 1,
      // Other stores reject the CRC32 that AWS now adds by default. `addMd5Checksums` replaces it.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      // It would cost each large upload a new connection.
      expectContinueHeader: false,
      // Otherwise sorting the middleware takes a fifth of the time of a small request.
      cacheMiddleware: true,
      requestHandler: { connectionTimeout: tuning.connectTimeoutMs, socketTimeout: tuning.idleTimeoutMs },
    });
    addMd5Checksums(this.client);
  }

  getObjectParams(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.name, Key: key };
  }

  /** Calls `send`, which should also read the response body, and retries transient failures until the retry timeout. */
  request<T>(operation: string, key: string, send: (client: S3Client) => Promise<T>): Promise<T> {
    const describeAction = (failedKey = key) => `${operation} s3://${this.name}/${failedKey}`;
    const earlierOutage = this.#lastOutage;
    return this.#limiter(async () => {
      const deadline = performance.now() + this.tuning.retryTimeoutMs;
      for (let attempt = 1; ; attempt++) {
        if (this.#isClosed) throw new FdeError("system", `Cannot ${describeAction()}: the store is closed.`);
        // Fail queued requests at once. Otherwise each would wait for its own retry timeout in the same outage.
        if (this.#lastOutage && this.#lastOutage !== earlierOutage) {
          throw new S3Error(describeAction(), this.#lastOutage, this.server);
        }
        const region = this.#region;
        try {
          const result = await send(this.client);
          this.#hasResponded = true;
          return result;
        } catch (error) {
          const failure = await this.#classifyError(error);
          this.#hasResponded ||= failure.status !== undefined;
          if (attempt < MIN_ATTEMPTS && this.#followRedirect(failure, region)) continue;
          // An endpoint that has never responded is more likely misconfigured than restarting.
          const shouldStopRetrying =
            performance.now() > deadline || (failure.transientKind === "unsent" && !this.#hasResponded);
          if (!failure.transientKind || (shouldStopRetrying && attempt >= MIN_ATTEMPTS)) {
            if (failure.transientKind) this.#lastOutage = failure;
            throw new S3Error(describeAction(failure.key), failure, this.server);
          }
          if (!this.#isClosed) await sleep(computeBackoffMs(attempt, INITIAL_BACKOFF_MS));
        }
      }
    });
  }

  close(): void {
    this.#isClosed = true;
    this.client.destroy();
  }

  async #classifyError(error: unknown): Promise<S3Failure> {
    const failure = toS3Failure(error);
    if (failure.code !== MISSING_CREDENTIALS_ERROR) return failure;
    // Concurrent requests fail together, and share one request to the credentials endpoint.
    this.#credentialsDiagnosis ??= diagnoseMissingCredentials(failure).finally(() => {
      this.#credentialsDiagnosis = undefined;
    });
    return this.#credentialsDiagnosis;
  }

  /** Switches to the region of a redirect. The SDK's `followRegionRedirects` does not cache it, doubling each request. */
  #followRedirect({ status, region }: S3Failure, signingRegion: string): boolean {
    if (!region || region === signingRegion || (status !== 301 && status !== 400)) return false;
    this.#region = region;
    return true;
  }
}
