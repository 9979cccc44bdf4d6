package localcluster

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const serveEtcdArgument = "serve-etcd-member"

// EtcdCluster is an etcd whose members are processes of their own, and demand TLS with a client certificate.
// They are copies of the running program, whose main must begin with ServeEtcdIfAsked.
type EtcdCluster struct {
	members   []etcdMember
	processes []*process
	client    *clientv3.Client
}

// etcdMember is what a member's process is told.
type etcdMember struct {
	Dir, Name, Cluster   string
	ClientPort, PeerPort int
}

func (m etcdMember) tls() transport.TLSInfo {
	return transport.TLSInfo{
		TrustedCAFile: filepath.Join(m.Dir, "ca.crt"), CertFile: filepath.Join(m.Dir, "member.crt"), KeyFile: filepath.Join(m.Dir, "member.key"),
		ClientCertAuth: true,
	}
}

func httpsURL(port int) *url.URL { return &url.URL{Scheme: "https", Host: address(port)} }

// StartEtcdCluster starts a new cluster, with its data and logs in dir.
func StartEtcdCluster(ctx context.Context, dir string, size int) (*EtcdCluster, error) {
	ca, err := loadOrCreateAuthority(filepath.Join(dir, "ca"), "etcd")
	if err != nil {
		return nil, err
	}
	certificate := servingCertificate()
	certificate.ExtKeyUsage = append(certificate.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	if err := ca.issueTo(filepath.Join(dir, "member"), certificate); err != nil {
		return nil, err
	}
	c := &EtcdCluster{members: make([]etcdMember, size), processes: make([]*process, size)}
	var peers []string
	for i := range c.members {
		clientPort, clientErr := FreePort()
		peerPort, peerErr := FreePort()
		if err := errors.Join(clientErr, peerErr); err != nil {
			return nil, err
		}
		c.members[i] = etcdMember{Dir: dir, Name: fmt.Sprint("etcd-", i+1), ClientPort: clientPort, PeerPort: peerPort}
		peers = append(peers, c.members[i].Name+"="+httpsURL(peerPort).String())
	}
	for i := range c.members {
		c.members[i].Cluster = strings.Join(peers, ",")
	}
	config := clientv3.Config{Endpoints: c.urls(), Logger: zap.NewNop()}
	if config.TLS, err = c.members[0].tls().ClientConfig(); err != nil {
		return nil, err
	}
	if c.client, err = clientv3.New(config); err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *EtcdCluster) urls() (urls []string) {
	for _, member := range c.members {
		urls = append(urls, httpsURL(member.ClientPort).String())
	}
	return urls
}

// Flags lead Tenantry to the cluster.
func (c *EtcdCluster) Flags() []string {
	files := c.members[0].tls()
	return []string{
		"--etcd-servers=" + strings.Join(c.urls(), ","),
		"--etcd-cafile=" + files.TrustedCAFile, "--etcd-certfile=" + files.CertFile, "--etcd-keyfile=" + files.KeyFile,
	}
}

// Start starts the members that are not running, and waits until the cluster answers.
func (c *EtcdCluster) Start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for i, member := range c.members {
		if c.processes[i].running() {
			continue
		}
		description, err := json.Marshal(member)
		if err != nil {
			return err
		}
		if c.processes[i], err = startProcess(member.Dir, member.Name, self, []string{serveEtcdArgument, string(description)}); err != nil {
			return err
		}
	}
	return c.processes[0].await(ctx, func(ctx context.Context) error {
		_, err := c.client.Get(ctx, "/")
		return err
	})
}

// KillLeader sends SIGKILL to the member that leads.
func (c *EtcdCluster) KillLeader(ctx context.Context) error {
	for i, url := range c.urls() {
		if !c.processes[i].running() {
			continue
		}
		status, err := c.client.Status(ctx, url)
		if err != nil {
			return err
		}
		if status.Leader == status.Header.MemberId {
			c.processes[i].kill()
			return nil
		}
	}
	return errors.New("etcd has no leader")
}

// Kill sends SIGKILL to every member, until Start.
func (c *EtcdCluster) Kill() {
	for _, process := range c.processes {
		process.kill()
	}
}

// Close ends the cluster for good.
func (c *EtcdCluster) Close() {
	c.Kill()
	_ = c.client.Close()
}

// ServeEtcdIfAsked returns at once, unless this process was started as a member of an EtcdCluster.
func ServeEtcdIfAsked() {
	if len(os.Args) == 3 && os.Args[1] == serveEtcdArgument {
		fmt.Fprintln(os.Stderr, serveEtcd(os.Args[2]))
		os.Exit(1)
	}
}

func serveEtcd(description string) error {
	var member etcdMember
	if err := json.Unmarshal([]byte(description), &member); err != nil {
		return err
	}
	config := embed.NewConfig()
	config.Name, config.InitialCluster, config.Dir = member.Name, member.Cluster, filepath.Join(member.Dir, member.Name)
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{*httpsURL(member.ClientPort)}, []url.URL{*httpsURL(member.PeerPort)}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	config.ClientTLSInfo, config.PeerTLSInfo = member.tls(), member.tls()
	config.EnableGRPCGateway, config.LogLevel = false, "warn"
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-server.Err()
}
