import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  assertReference,
  countVisibleLateFiles,
  createLateFile,
  createShopProject,
  defineCrashRecoveryTests,
} from "../support/crash-recovery.js";
import { withMinio } from "../support/minio.js";
import { createTestProject, expectSuccess, runCli } from "../support/project.js";
import { faults, startProxy } from "../support/proxy.js";

const s3Test = withMinio(test);
const createLakeUrl = async (minio) => `s3://${await minio.newBucket()}/lake`;

defineCrashRecoveryTests(s3Test, "MinIO", createLakeUrl);

s3Test(
  "a store that becomes unreachable before or after the commit causes a one-line error and no data loss",
  async (minio) => {
    const checkOutageAt = async (when, expectedLateFileCount) => {
      const project = await createTestProject(createShopProject({ lake: await createLakeUrl(minio) }));
      await expectSuccess(project.run());
      project.write(createLateFile(1));
      const proxy = await startProxy(minio.endpoint);
      proxy.inject((response, forward) => faults.loseReply(response, forward).then(proxy.stopListening), { when });
      const env = { ...process.env, AWS_ENDPOINT_URL: proxy.endpoint };
      const { status, stderr } = await runCli(["-C", project.dir, "run"], { env }).finally(proxy.stop);
      assert.is(status, 1);
      assert.match(
        stderr,
        /^Cannot \w+ s3:\S+: \S+ cannot be reached \(\w+\)\. Check that it is running, and its address\.$/m,
      );
      assert.equal(stderr.split("\n").filter((line) => /^(Cannot|\s+at )/.test(line)).length, 1);
      assert.is(await countVisibleLateFiles(project), expectedLateFileCount);
      await expectSuccess(project.run());
      await assertReference(project, 1);
    };
    const matchWriteTo =
      (keyPart) =>
      ({ method, url }) =>
        method === "PUT" && url.includes(keyPart);
    await Promise.all([
      checkOutageAt(matchWriteTo("/objects/"), 0),
      checkOutageAt(matchWriteTo("/log/"), 1),
      checkOutageAt(matchWriteTo("/ds"), 1),
    ]);
  },
);

test.run();
