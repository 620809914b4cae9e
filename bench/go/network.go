package main

import (
	"net"
	"os"
	"time"
)

func init() { workloads["hello"] = hello }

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
