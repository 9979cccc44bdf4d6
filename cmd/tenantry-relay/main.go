// Command tenantry-relay runs beside the server, and turns the webhooks' callers away while the server is hung.
// It is a program of its own so that it stays small.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenantry/tenantry/pkg/relay"
	"github.com/tenantry/tenantry/pkg/version"
)

func main() {
	listen := flag.String("listen", ":9443", "`address` that the Service's webhook port leads to")
	var server netip.AddrPort
	flag.TextVar(&server, "server", netip.MustParseAddrPort("127.0.0.1:9444"), "`IP:port` of the server's --webhook-port")
	format := flag.String("logging-format", "text", "text or json")
	printVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	if *printVersion {
		fmt.Println("tenantry-relay version", version.String())
		return
	}
	if err := run(*listen, server, *format); err != nil {
		fmt.Fprintln(os.Stderr, "tenantry-relay:", err)
		os.Exit(1)
	}
}

func run(listen string, server netip.AddrPort, format string) error {
	handler := map[string]slog.Handler{"text": slog.NewTextHandler(os.Stderr, nil), "json": slog.NewJSONHandler(os.Stderr, nil)}[format]
	address, err := net.ResolveTCPAddr("tcp", listen)
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case handler == nil:
		return fmt.Errorf("--logging-format is %q, but must be text or json", format)
	case err != nil:
		return fmt.Errorf("--listen: %w", err)
	case server.Port() == 0:
		return errors.New("--server needs a port")
	case address.Port == int(server.Port()):
		return errors.New("the ports of --listen and --server must differ")
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log := slog.New(handler)
	log.Info("Relaying webhooks", "listen", listener.Addr().String(), "server", server.String())
	relay.Serve(ctx, listener, server.String(), log)
	return nil
}
