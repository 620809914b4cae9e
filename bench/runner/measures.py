"""The ways to measure a job. Each runs it once, in a fresh process, and returns results by name."""

import contextlib
import dataclasses
import http.client
import os
import re
import subprocess
import time

from .process import Failure, Job, Process, pin_to
from .programs import LOAD


def reported(job):
    """What the program says of itself, and its peak resident memory."""
    with Process(job) as process:
        process.run_until("done")
        return {**process.results, "peak_mib": process.memory("VmHWM") / 2**20}


def parked(job):
    """The memory that each parked fiber adds."""
    with Process(job) as process:
        process.run_until("empty")
        resident, page_tables = process.memory("VmRSS"), process.memory("VmPTE")
        process.resume()
        process.run_until("parked")
        results = {
            "resident": (process.memory("VmRSS") - resident) / job.size,
            "page_tables": (process.memory("VmPTE") - page_tables) / job.size,
        }
        process.resume()
        process.run_until("ended")
        return results


def kept_after(job):
    """The share of its peak memory, page tables included, that a process has 15 s after its fibers end."""
    with Process(job) as process:
        process.run_until("parked")
        peak = process.memory("VmRSS") + process.memory("VmPTE")
        process.resume()
        process.run_until("ended")
        time.sleep(15)
        return {"percent": 100 * (process.memory("VmRSS") + process.memory("VmPTE")) / peak}


def idle(job):
    """How often any thread wakes while all fibers are parked, once the runtime has had time to settle."""
    settle, watch = 3, 3
    with Process(job) as process:
        process.run_until("parked")
        time.sleep(settle)
        before = process.context_switches()
        time.sleep(watch)
        after = process.context_switches()
        # A thread that has gone woke at least once to do so.
        wakeups = sum(count - before.get(thread, 0) for thread, count in after.items())
        return {"per_second": (wakeups + len(before.keys() - after.keys())) / watch}


def check_hello(job, port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        for _ in range(2):
            connection.request("GET", "/")
            if connection.getresponse().read() != b"Hello, world!":
                raise Failure(f"{job} gave the wrong response")
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"{job} did not answer: {error!r}") from error
    finally:
        connection.close()


@contextlib.contextmanager
def hello_server(job):
    """Runs the server on one CPU. Gives its process, its port, and another CPU for the client."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failure("the network rows need two CPUs")
    # The server's size is how long it lives, so it stops even if the runner is killed.
    with Process(dataclasses.replace(job, size=job.size + 30), cpu=cpus[0]) as server:
        server.run_until("port")
        port = int(server.results["port"])
        check_hello(job, port)
        yield server, port, cpus[1]


def under_wrk(job):
    """A server's CPU time for each request, under wrk for `size` seconds."""
    with hello_server(job) as (server, port, cpu):
        before = server.cpu_seconds()
        command = ["wrk", "-t1", f"-c{job.argument}", f"-d{job.size}s", "--timeout=10s", f"http://127.0.0.1:{port}/"]
        output = subprocess.run(command, preexec_fn=pin_to(cpu), capture_output=True, text=True)
        seconds = server.cpu_seconds() - before
    requests = re.search(r"([1-9]\d*) requests in", output.stdout)
    if not requests or re.search("Socket errors|Non-2xx", output.stdout):
        raise Failure(f"wrk had errors against {job}\n{output.stdout}{output.stderr}")
    return {"cpu_us": seconds * 1e6 / int(requests[1])}


def at_fixed_rate(job):
    """Percentiles of a server's latency, at 10,000 requests a second for `size` seconds."""
    with hello_server(job) as (_, port, cpu):
        with Process(Job(LOAD.executable, "fixed_rate", job.argument, job.size, port, ()), cpu=cpu) as client:
            client.run_until("done")
            return client.results
