package story

import (
	"context"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// ReferenceTo returns the reference that a controller puts on the children of a live object.
func (c *Cluster) ReferenceTo(owner client.Object) metav1.OwnerReference {
	c.T.Helper()
	kind, err := c.Client.GroupVersionKindFor(owner)
	require.NoError(c.T, err)
	return *metav1.NewControllerRef(owner, kind)
}

// OwnedBy sets an object's ownerReferences.
func OwnedBy(references ...metav1.OwnerReference) Option {
	return func(object client.Object) { object.SetOwnerReferences(references) }
}

// CreateWith creates an object with some options.
func (c *Cluster) CreateWith(object client.Object, options ...Option) {
	c.T.Helper()
	for _, option := range options {
		option(object)
	}
	c.Create(object)
}

// BeforeAdoption has the API server ask answer before an object of the namespace that has no owner gets one.
func (s *Space) BeforeAdoption(resource string, answer func(name string) admission.Response) {
	s.T.Helper()
	adopted := admissionv1.MatchCondition{Name: "adopted", Expression: "has(object.metadata.ownerReferences) && !has(oldObject.metadata.ownerReferences)"}
	s.intercept(admissionv1.Update, resource, func(_ context.Context, request admission.Request) admission.Response { return answer(request.Name) }, adopted)
}
