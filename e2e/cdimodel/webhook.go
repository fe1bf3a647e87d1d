// Package cdimodel is a model of the two rules in CDI's admission webhook that a restore meets. It is not CDI.
package cdimodel

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// CDI's annotations.
const (
	DeleteAfterCompletion = "cdi.kubevirt.io/storage.deleteAfterCompletion"
	PopulatedFor          = "cdi.kubevirt.io/storage.populatedFor"
	PrePopulated          = "cdi.kubevirt.io/storage.prePopulated"
	PodPhase              = "cdi.kubevirt.io/storage.pod.phase"
)

// CollectsGarbage is an annotation of a Namespace. "true" switches garbage collection on there, as CDI's
// dataVolumeTTLSeconds does for a whole cluster. It is off by default from CDI 1.57, and gone in 1.62.
const CollectsGarbage = "lab.holdfast.dev/cdi-collects-garbage"

// Install serves the webhook on loopback, and registers it with a cluster.
func Install(ctx context.Context, c client.Client) (stop func(), err error) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		return admit(ctx, c, request)
	})})
	err = c.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "cdi-model", Labels: map[string]string{"velero.io/exclude-from-backup": "true"}},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "datavolumes.cdi.kubevirt.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(admissionv1.SideEffectClassNone), TimeoutSeconds: ptr.To[int32](30),
			ClientConfig: admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"cdi.kubevirt.io"}, APIVersions: []string{"*"}, Resources: []string{"datavolumes"}},
			}},
		}},
	})
	if err != nil {
		server.Close()
	}
	return server.Close, err
}

func admit(ctx context.Context, c client.Reader, request admission.Request) admission.Response {
	dataVolume := &unstructured.Unstructured{}
	if err := dataVolume.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var claim corev1.PersistentVolumeClaim
	err := c.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, &claim)
	if client.IgnoreNotFound(err) != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	owner := metav1.GetControllerOf(&claim)
	if err == nil && claim.Annotations[PopulatedFor] != request.Name && (owner == nil || owner.Kind != "DataVolume") {
		return admission.Denied("the claim of this DataVolume already exists")
	}
	var namespace corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: request.Namespace}, &namespace); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if namespace.Annotations[CollectsGarbage] != "true" || dataVolume.GetAnnotations()[DeleteAfterCompletion] == "false" {
		return admission.Allowed("")
	}
	if err := unstructured.SetNestedField(dataVolume.Object, "true", "metadata", "annotations", DeleteAfterCompletion); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	mutated, err := dataVolume.MarshalJSON()
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, mutated)
}
