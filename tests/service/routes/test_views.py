import numpy as np

from tests.samples import flows, molecules, npz, waves
from tests.servers import refused


def upload(http, document):
    return http.post("/datasets", content=npz(**document)).raise_for_status().json()


def test_a_later_upload_adds_or_corrects_coordinates_under_the_same_id(stack, http):
    document = waves(snapshots=2, nodes=3, seed=81)
    plain = upload(http, document)
    path = f"/datasets/{plain['id']}"
    assert not plain["coordinates"] and http.get(f"{path}/drawing").json()["source"] == "layout"
    for pos in ([[0, 0], [1, 0], [1, 1]], [[0, 1], [0.5, 0], [1, 0.25]]):
        assert upload(http, document | {"pos": pos}) == plain | {"coordinates": True} == upload(http, document)
        drawn = http.get(f"{path}/drawing").json()
        assert (drawn["source"], drawn["pos"], drawn["node_ids"]) == ("coordinates", pos, document["node_ids"])
    (stack.data_dir / path[1:] / "pos.safetensors").write_bytes(b"damaged")
    refused(http.get(f"{path}/drawing"), 409, "coordinates", "Upload")
    assert http.delete(path).status_code == 204
    refused(http.get(f"{path}/drawing"), 404)


def test_the_readings_of_a_node(http):
    document = flows(snapshots=5)
    document["missing"] = np.zeros(document["x"].shape, bool)
    document["missing"][3, 2, 0] = True
    document["y"][3, 2, 1] = np.nan
    path = f"/datasets/{upload(http, document)['id']}/readings"
    x, y = (document[name][2:4, 2].tolist() for name in "xy")
    x[1][0] = y[1][1] = None
    expected = {"snapshots": [2, 3], "timestamps": None, "x": x, "y": y}
    assert http.get(path, params={"node": 2, "snapshot": -2, "count": 2}).json() == expected
    assert http.get(path).json()["snapshots"] == [0, 1, 2, 3, 4]
    refused(http.get(path, params={"node": 6}), 422, "node is 6", "0 to 5")
    refused(http.get(path, params={"snapshot": 5}), 422, "snapshot is 5", "-5 to 4")
    many = molecules(4)
    path = f"/datasets/{upload(http, many)['id']}/readings"
    assert http.get(path, params={"node": len(many["x"]) - 1}).json()["y"] == [many["y"][-1]]


def test_the_consoles_files_need_no_key_and_are_packed_and_cached(alone):
    client = alone(host="0.0.0.0")
    refused(client.get("/models"), 401)
    page = client.get("/")
    script = client.get("/console/plotly.min.js")
    assert "script-src 'self';" in page.headers["content-security-policy"] and "<title>" in page.text
    assert script.headers["content-encoding"] == "gzip" and "plotly.js" in script.text[:50]
    assert client.get("/console/plotly.min.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
    assert client.get("/", headers={"accept-encoding": "identity"}).text == page.text
    for name in ("nothing.js", "..%2Fapp.py", "%2e%2e"):
        refused(client.get(f"/console/{name}"), 404)
