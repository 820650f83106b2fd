// Google's Bigtable emulator as a command. It prints its address, then serves until killed.
package main

import (
	"fmt"
	"log"
	"os"

	"cloud.google.com/go/bigtable/bttest"
	"google.golang.org/grpc"
)

const messageBytes = 256 << 20

func main() {
	address := "127.0.0.1:0"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	server, err := bttest.NewServer(
		address, grpc.MaxRecvMsgSize(messageBytes), grpc.MaxSendMsgSize(messageBytes))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.Addr)
	select {}
}
