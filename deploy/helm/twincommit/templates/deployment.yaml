{{- /*
Not a StatefulSet: spill_dir holds only caches, and the pods settle among themselves which one works. So a pod
on a lost node can be replaced at once, anywhere.
*/}}
{{- range $name, $pipeline := include "twincommit.pipelines" . | fromJson }}
{{- $this := dict "root" $ "name" $name "pipeline" $pipeline }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "twincommit.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int $pipeline.replicas }}
  # A pod that is refused by its source exits within moments, and must not displace one that works.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "twincommit.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "twincommit.selector" $this | fromYaml) $pipeline.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "twincommit.config" $this | sha256sum) }}
        {{- merge $checksum $pipeline.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with $pipeline.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      securityContext: {{ toJson $pipeline.podSecurityContext }}
      nodeSelector: {{ merge (dict "kubernetes.io/arch" "amd64") $pipeline.nodeSelector | toJson }}
      tolerations: {{ toJson $pipeline.tolerations }}
      affinity:
        podAntiAffinity:
          {{- $siblings := dict "matchLabels" (include "twincommit.selector" $this | fromYaml) }}
          {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $siblings }}
          {{- if eq $pipeline.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ toJson $term }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {{ toJson $term }}
          {{- end }}
      containers:
        - name: twincommit
          {{- $repository := required "Set image.repository to where you pushed the image." $.Values.image.repository }}
          image: {{ printf "%s:%s" $repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [run]
          workingDir: /etc/twincommit
          env:
            {{- range $variable, $value := $pipeline.env }}
            - name: {{ quote $variable }}
              value: {{ quote $value }}
            {{- end }}
            {{- range $variable, $reference := $pipeline.secrets }}
            - name: {{ quote $variable }}
              valueFrom:
                secretKeyRef: {{ toJson $reference }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ int $.Values.metrics.port }}
          # A standby is healthy too, and so is an instance that copies or waits for a server.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $pipeline.resources }}
          securityContext: {{ toJson $pipeline.securityContext }}
          volumeMounts:
            - {name: config, mountPath: /etc/twincommit, readOnly: true}
            - {name: spill, mountPath: /var/lib/twincommit}
            {{- range $pipeline.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "twincommit.name" $this }}
        - name: spill
          {{- if eq $pipeline.spill.kind "emptyDir" }}
          emptyDir:
            sizeLimit: {{ $pipeline.spill.size }}
          {{- else }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                {{- with $pipeline.spill.storageClass }}
                storageClassName: {{ quote . }}
                {{- end }}
                resources:
                  requests:
                    storage: {{ $pipeline.spill.size }}
          {{- end }}
        {{- range $pipeline.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
