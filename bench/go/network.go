package main

import (
	"context"
	"io"
	"net"
	"os"
	"runtime"
	"time"
)

func init() {
	workloads["hello"] = hello
	workloads["hello_busy"] = func(given parameters) {
		for range 4 {
			go compute()
		}
		hello(given)
	}
	workloads["bulk"] = func(given parameters) { timeWarm(given.size, sendInBulk) }
	workloads["accepts"] = func(given parameters) {
		timeWarm(given.size, func(count int) int { return makeConnections(count, given.argument) })
	}
}

var helloResponse = []byte("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world!")

// Bare sockets, as in the other servers: net/http would do far more than they do.
func answer(client net.Conn) {
	defer client.Close()
	buffer := make([]byte, 1024)
	matched := 0
	for {
		size, err := client.Read(buffer)
		if err != nil {
			return
		}
		for _, next := range buffer[:size] {
			if next != "\r\n\r\n"[matched] {
				matched = 0
			} else if matched++; matched == 4 {
				matched = 0
				if _, err := client.Write(helloResponse); err != nil {
					return
				}
			}
		}
	}
}

func compute() {
	for {
		for start := time.Now(); time.Since(start) < 100*time.Microsecond; {
		}
		runtime.Gosched()
	}
}

func hello(given parameters) {
	time.AfterFunc(time.Duration(given.size)*time.Second, func() { os.Exit(0) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err == nil, "the server listens")
	report("port", float64(listener.Addr().(*net.TCPAddr).Port))
	for {
		client, err := listener.Accept()
		check(err == nil, "the server accepts")
		go answer(client)
	}
}

// Keep-alive probes are off, as twill's are: Go's default would cost system calls for each connection.
func listen() *net.TCPListener {
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	check(err == nil, "the server listens")
	return listener.(*net.TCPListener)
}

func dial(address string) net.Conn {
	stream, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", address)
	check(err == nil, "the client connects")
	return stream
}

func sendInBulk(mebibytes int) int {
	const piece = 64 << 10
	total := mebibytes << 20
	listener := listen()
	defer listener.Close()
	go func() {
		stream := dial(listener.Addr().String())
		defer stream.Close()
		bytes := make([]byte, piece)
		for i := range bytes {
			bytes[i] = 'x'
		}
		for sent := 0; sent < total; sent += piece {
			_, err := stream.Write(bytes)
			check(err == nil, "the client writes")
		}
	}()
	stream, err := listener.Accept()
	check(err == nil, "the server accepts")
	defer stream.Close()
	buffer := make([]byte, piece)
	received := 0
	for size := 0; err == nil; received += size {
		size, err = stream.Read(buffer)
	}
	check(received == total, "every byte arrives")
	return mebibytes
}

func echoByte(client net.Conn) {
	defer client.Close()
	var one [1]byte
	if _, err := client.Read(one[:]); err == nil {
		client.Write(one[:])
	}
}

func makeConnections(count, clients int) int {
	listener := listen()
	defer listener.Close()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go echoByte(client)
		}
	}()
	address := listener.Addr().String()
	each := count/clients + 1
	inGoroutines(clients, func(int) {
		request, reply := []byte("x"), make([]byte, 1)
		for range each {
			stream := dial(address)
			stream.Write(request)
			size, _ := stream.Read(reply)
			_, end := stream.Read(reply[:1])
			check(size == 1 && reply[0] == 'x' && end == io.EOF, "the server echoes")
			stream.Close()
		}
	})
	return each * clients
}
