// node search.js HOST:PORT PICTURE: index a picture, then search for the region at its centre.
import { createReadStream, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const [address, path] = process.argv.slice(2);
const includeDirs = [fileURLToPath(new URL("../../protos", import.meta.url))];
const protos = loadSync("intarsia/v1/catalog.proto", { includeDirs, enums: String });
const { CatalogService } = grpc.loadPackageDefinition(protos).intarsia.v1;
const catalog = new CatalogService(address, grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
if (process.env.INTARSIA_TOKEN) metadata.set("authorization", `Bearer ${process.env.INTARSIA_TOKEN}`);

const stream = catalog.index(metadata);
stream.write({ key: path, location: { address: path }, more: true });
for await (const data of createReadStream(path)) stream.write({ data, more: true });
stream.end({ more: false });
for await (const answer of stream) console.log(answer.outcome, answer.imageId ?? answer.reason);

const query = { regions: [{ at: { x: 0.5, y: 0.5 } }], weights: { position: 0 }, limit: 5 };
const search = promisify(catalog.search).bind(catalog);
const { hits = [] } = await search({ query, image: readFileSync(path) }, metadata);
for (const { score, image } of hits) console.log(score.toFixed(3), image.locations[0].address);
catalog.close();
