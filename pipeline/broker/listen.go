package broker

import (
	"net"
	"os"
)

// advertised is a listener whose address, which kfake hands to clients, is one that they can dial.
type advertised struct {
	net.Listener
	hostPort string
}

func (a advertised) Addr() net.Addr  { return a }
func (a advertised) Network() string { return "tcp" }
func (a advertised) String() string  { return a.hostPort }

// listen opens the port. On every interface, it goes by the machine's name if that resolves.
func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil || !listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return listener, err
	}
	host, err := os.Hostname()
	if err == nil {
		_, err = net.LookupHost(host)
	}
	if err != nil {
		host = "127.0.0.1"
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return advertised{listener, net.JoinHostPort(host, port)}, nil
}
