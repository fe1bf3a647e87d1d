package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var serviceName = regexp.MustCompile(`^([^.]+)\.([^.]+)\.svc\.cluster\.local\.$`)

// serveNames stands in for CoreDNS. It knows the Services that have a cluster IP, and forwards nothing.
func (n *Node) serveNames(ctx context.Context) error {
	socket, err := (&net.ListenConfig{}).ListenPacket(ctx, "udp", net.JoinHostPort(address, "53"))
	if err != nil {
		return fmt.Errorf("serving DNS: %w", err)
	}
	go func() {
		packet := make([]byte, 1500)
		for {
			size, asker, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			// A resolver asks again if it gets no answer.
			if answer, err := n.answer(ctx, query.ID, query.Questions[0]).Pack(); err == nil {
				_, _ = socket.WriteTo(answer, asker)
			}
		}
	}()
	return nil
}

func (n *Node) answer(ctx context.Context, id uint16, question dnsmessage.Question) *dnsmessage.Message {
	answer := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	ip, err := n.clusterIP(ctx, question.Name.String())
	switch {
	case err != nil:
		answer.RCode = dnsmessage.RCodeServerFailure
	case !ip.Is4():
		answer.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
		answer.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: ip.As4()}}}
	}
	return answer
}

// clusterIP returns the zero address for a name that no Service with a cluster IP has.
func (n *Node) clusterIP(ctx context.Context, name string) (netip.Addr, error) {
	parts := serviceName.FindStringSubmatch(strings.ToLower(name))
	if parts == nil {
		return netip.Addr{}, nil
	}
	var service corev1.Service
	if err := n.Client.Get(ctx, client.ObjectKey{Namespace: parts[2], Name: parts[1]}, &service); err != nil && !apierrors.IsNotFound(err) {
		return netip.Addr{}, err
	}
	ip, _ := netip.ParseAddr(service.Spec.ClusterIP)
	return ip, nil
}
