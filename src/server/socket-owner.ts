// Finds the user who owns a local TCP socket, from the tables that Linux publishes in /proc/net (see proc_net(5)).
import { existsSync, readFileSync } from "node:fs";

const SOCKET_TABLES = ["/proc/net/tcp", "/proc/net/tcp6"];
const ROOT_UID = 0;

export const isLoopback = (address: string): boolean => address === "::1" || /^(::ffff:)?127(\.\d+){3}$/.test(address);

const parsePort = (address = ""): number => Number.parseInt(address.split(":")[1] ?? "", 16);

/** Lists the UIDs of the sockets with these ports. A socket that no process holds has inode 0 and no valid UID. */
function listOwnerUids(localPort: number, remotePort: number): number[] {
  const lines = SOCKET_TABLES.filter(existsSync).flatMap((path) => readFileSync(path, "utf8").split("\n"));
  return lines.flatMap((line) => {
    const [, localAddress, remoteAddress, , , , , uid, , inode] = line.trim().split(/\s+/);
    const isMatch = parsePort(localAddress) === localPort && parsePort(remoteAddress) === remotePort;
    return isMatch && inode !== "0" ? [Number(uid)] : [];
  });
}

/** Tests whether the operating system reports the owners of sockets, using one that this process listens on. */
export const canReadSocketOwners = (listeningPort: number): boolean =>
  listOwnerUids(listeningPort, 0).some((uid) => uid === process.geteuid?.());

/**
 * Tests whether the client of a loopback connection runs as this process's user, or as root, which can read the lake
 * anyway. Sockets on different loopback addresses can have the same ports, so every match must have such an owner.
 */
export function isOwnUserClient(clientPort: number, serverPort: number): boolean {
  const uids = listOwnerUids(clientPort, serverPort);
  return uids.length > 0 && uids.every((uid) => uid === ROOT_UID || uid === process.geteuid?.());
}
