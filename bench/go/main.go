// The Go peer. Each workload is described beside its twin in ../twill.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

type parameters struct{ workers, size, argument int }

// Each file's init adds its own.
var workloads = map[string]func(parameters){}

func report(metric string, value float64) { fmt.Printf("%s %f\n", metric, value) }

func checkpoint(name string) {
	if os.Getenv("BENCH_CHECKPOINTS") == "1" {
		fmt.Println("checkpoint", name)
		_, err := os.Stdin.Read(make([]byte, 1))
		check(err == nil, "the runner answers a checkpoint")
	}
}

func check(holds bool, claim string) {
	if !holds {
		fmt.Fprintln(os.Stderr, "check failed:", claim)
		os.Exit(1)
	}
}

func sumBelow(count int) int { return count * (count - 1) / 2 }

func sumOf(values []int) (sum int) {
	for _, value := range values {
		sum += value
	}
	return sum
}

func timeCold(size int, run func(int) int) {
	start := time.Now()
	operations := run(size)
	elapsed := float64(time.Since(start))
	report("ms", elapsed/1e6)
	report("ns", elapsed/float64(operations))
}

func timeWarm(size int, run func(int) int) {
	run(size/10 + 1)
	timeCold(size, run)
}

func inGoroutines(count int, fn func(int)) {
	var group sync.WaitGroup
	group.Add(count)
	for i := range count {
		go func() {
			fn(i)
			group.Done()
		}()
	}
	group.Wait()
}

func main() {
	if len(os.Args) != 5 || workloads[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage:", os.Args[0], "WORKLOAD WORKERS SIZE ARGUMENT")
		os.Exit(2)
	}
	number := func(index int) int {
		value, err := strconv.Atoi(os.Args[index])
		check(err == nil, "WORKERS, SIZE and ARGUMENT are numbers")
		return value
	}
	given := parameters{number(2), number(3), number(4)}
	runtime.GOMAXPROCS(given.workers)
	workloads[os.Args[1]](given)
	checkpoint("done")
}
