// Takes a workspace through its life with types generated from the served document, and prints each answer.
import createClient from "openapi-fetch";
import type { paths } from "./tenantry.js";

declare const process: { env: Record<string, string> };
const { SERVER, TOKEN, WORKSPACE } = process.env;

const client = createClient<paths>({ baseUrl: SERVER, headers: { Authorization: `Bearer ${TOKEN}` } });
const all = "/apis/tenancy.tenantry.dev/v1alpha1/workspaces";
const one = `${all}/{name}` as const;
const params = { path: { name: WORKSPACE } };
const metadata = { name: WORKSPACE };

// @ts-expect-error: the document lists the policies.
const badEnum = await client.POST(all, { body: { metadata, spec: { deletionPolicy: "Shred" } } });
// @ts-expect-error: the document requires a role.
const noRole = await client.POST(all, { body: { metadata, spec: { members: [{ kind: "Group", name: "qa" }] } } });
console.log("refused", badEnum.response.status, noRole.response.status);

const created = await client.POST(all, { body: { metadata, spec: { members: [{ kind: "Group", name: "qa", role: "view" }] } } });
console.log("created", created.response.status, created.data?.spec?.tenant, created.data?.spec?.deletionPolicy);

const patched = await client.PATCH(one, {
  params,
  headers: { "Content-Type": "application/merge-patch+json" },
  body: { metadata: { labels: { stage: "test" } } } as never,
});
console.log("patched", patched.data?.metadata?.labels?.stage);

const listed = await client.GET(all);
console.log("listed", listed.data?.items.map((workspace) => workspace.metadata?.name).join());

const deleted = await client.DELETE(one, { params });
console.log("deleted", deleted.response.ok);
