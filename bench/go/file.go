package main

import (
	"encoding/binary"
	"os"
	"syscall"
)

func init() {
	workloads["read_cached"] = func(given parameters) { readRandomly(given, 0) }
	workloads["read_direct"] = func(given parameters) { readRandomly(given, syscall.O_DIRECT) }
}

const blockSize, blocks = 4096, 8192

func numberedBlocks(readFlags int) *os.File {
	writer, err := os.CreateTemp("/var/tmp", "twill-bench-")
	check(err == nil, "the file is made")
	defer writer.Close()
	reader, err := os.OpenFile(writer.Name(), os.O_RDONLY|readFlags, 0)
	os.Remove(writer.Name())
	check(err == nil, "the file opens")
	content := make([]byte, blocks*blockSize)
	for i := range blocks {
		binary.NativeEndian.PutUint64(content[i*blockSize:], uint64(i))
	}
	_, err = writer.Write(content)
	check(err == nil && writer.Sync() == nil, "the file is written")
	return reader
}

func readRandomly(given parameters, flags int) {
	data := numberedBlocks(flags)
	// Mapped, for the alignment that O_DIRECT needs.
	buffers, err := syscall.Mmap(-1, 0, given.argument*blockSize,
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	check(err == nil, "the buffers are mapped")
	timeWarm(given.size, func(count int) int {
		each := count/given.argument + 1
		inGoroutines(given.argument, func(seed int) {
			random := uint64(seed + 1)
			buffer := buffers[seed*blockSize:][:blockSize]
			for range each {
				random = random * 48271 % 2147483647 // std::minstd_rand
				wanted := random % blocks
				size, _ := data.ReadAt(buffer, int64(wanted*blockSize))
				check(size == blockSize && binary.NativeEndian.Uint64(buffer) == wanted, "a read gives its block")
			}
		})
		return each * given.argument
	})
}
