import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Writes a self-signed certificate for the loopback address, and its key, to `directory`. Returns their paths. */
export function createCertificate(directory) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem";
  const subject = "-subj /CN=fde -addext subjectAltName=IP:127.0.0.1,DNS:localhost";
  execFileSync("openssl", `${request} ${subject}`.split(" "), { cwd: directory, stdio: "ignore" });
  return { tlsCert: join(directory, "cert.pem"), tlsKey: join(directory, "key.pem") };
}
