// Preemption, signals, a fault, children and a loopback server in Go.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

func fault() (caught any) {
	defer func() { caught = recover() }()
	var nothing *int
	return *nothing
}

func main() {
	fmt.Println(os.Environ(), fault())
	go func() {
		for { // only a signal takes this off its thread for the collections below
		}
	}()
	var group sync.WaitGroup
	for n := 0; n < 8; n++ {
		group.Add(1)
		go func() {
			defer group.Done()
			runtime.LockOSThread()
			time.Sleep(time.Millisecond)
			runtime.GC()
		}()
	}
	group.Wait()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	fmt.Println(<-signals)
	output, err := exec.Command("sh", "-c", "ls /proc/self/fd; exit 2").Output()
	fmt.Println(string(output), err, exec.Command("./missing").Run())

	listener, _ := net.Listen("tcp4", "127.0.0.1:0")
	go func() {
		peer, _ := listener.Accept()
		peer.Write([]byte("from the server"))
		peer.Close()
	}()
	peer, _ := net.Dial("tcp4", listener.Addr().String())
	data, _ := io.ReadAll(peer)
	fmt.Println(os.WriteFile("result", data, 0o600), os.Mkdir("result", 0o700))
	os.Exit(5)
}
