"""Tells a client where the sandbox's database is and how to log in. Returns once it listens."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

CLUSTER = """<DescribeDBClustersResponse><DescribeDBClustersResult><DBClusters><DBCluster>
<DBClusterArn>arn:aws:rds:us-east-1:000000000000:cluster:sample</DBClusterArn>
<Endpoint>localhost</Endpoint><Port>5432</Port><MasterUsername>sample</MasterUsername>
<MasterUserSecret><SecretArn>sample</SecretArn></MasterUserSecret>
</DBCluster></DBClusters></DescribeDBClustersResult></DescribeDBClustersResponse>"""
LOGIN = json.dumps({"SecretString": json.dumps({"username": "sample", "password": "sample"})})


class Cloud(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        is_known = b"Action=DescribeDBClusters" in request or "x-amz-target" in self.headers
        body = (LOGIN if "x-amz-target" in self.headers else CLUSTER).encode()
        self.send_response(200 if is_known else 400)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.2", 4566), Cloud)
if os.fork() == 0:
    server.serve_forever()
