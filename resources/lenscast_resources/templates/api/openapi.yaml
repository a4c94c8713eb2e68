openapi: 3.1.0
info:
  title: Lenscast
  version: "{{ version }}"
{% if token %}
security: [{ token: [] }]
{% endif %}
paths:
  /predict:
    post:
      summary: The answer for one {{ "row of a table" if rows else "image" }}
      parameters:
        - { name: threshold, in: query, description: "The least score that counts, from 0 to 1, in place of every model's own", schema: { type: number, minimum: 0, maximum: 1 } }
        - &log_id
          name: X-Request-ID
          in: header
          description: The log id, of up to 128 printable ASCII characters. Without it, the server makes one
          schema: { type: string }
      requestBody:
        required: true
        content:
{% if not rows %}
          application/octet-stream:
            schema: { type: string, format: binary, description: "A JPEG, PNG, BMP, TIFF, WebP, GIF or PNM file" }
          multipart/form-data:
            schema:
              type: object
              required: [image]
              properties:
                image: { type: string, format: binary, description: The file }
                threshold: { type: number, description: As in the query }
                log_id: { type: string, description: As X-Request-ID }
{% endif %}
          application/json:
            schema:
              type: object
              required: [{{ "row" if rows else "image" }}]
              properties:
{% if rows %}
                row: { type: object, description: The cells by the names of their columns }
{% else %}
                image: { type: string, contentEncoding: base64, description: The file's bytes in base64 }
{% endif %}
                threshold: { type: number, description: As in the query }
                log_id: { type: string, description: As X-Request-ID }
      responses:
        "200":
          description: The keys that the pipeline's ops give, in the upright image's pixels
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        <<: &errors
          "400": { description: The request or its image cannot be read or has several pages, content: &error { application/json: { schema: { $ref: "#/components/schemas/Error" } } } }
{% if token %}
          "401": { description: The token is missing or wrong, content: *error }
{% else %}
          "403": { description: The Host or the Origin is foreign, content: *error }
{% endif %}
          "413": { description: "The body is over {{ '%g' % limits.body_mb }} MB, or the image over {{ '%g' % limits.megapixels }} megapixels", content: *error }
          "415": { description: The body is compressed, content: *error }
          "500": { description: An op failed on this request, content: *error }
          "503": { description: "{{ limits.queue }} requests wait already", content: *error }
          "504": { description: "The request took over {{ '%g' % limits.seconds }} s", content: *error }
  /v2/models/{name}/infer:
    post:
      summary: KServe v2 inference, also with binary tensors
      parameters:
        - &name { name: name, in: path, required: true, description: The pipeline's name, schema: { type: string } }
        - *log_id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [inputs]
              properties:
                id: { type: string, description: The log id }
                inputs: { type: array, items: { type: object }, description: "One BYTES tensor named {{ 'row, of JSON objects' if rows else 'image, of files in base64; or UINT8 pixels' }}" }
                outputs: { type: array, items: { type: object }, description: Those that are wanted; else all }
                parameters: { type: object, description: "threshold, binary_data_output" }
      responses:
        "200": { description: The output named answer holds each answer as JSON }
        <<: *errors
  /v2/models/{name}:
    get: { summary: The model's inputs and outputs, parameters: [*name], responses: { "200": { description: KServe's model metadata } } }
  /v2/models/{name}/ready:
    get: { summary: Whether the model is ready, parameters: [*name], responses: { "200": { description: It is } } }
  /v2:
    get: { summary: "The server's name, version and extensions", responses: { "200": { description: KServe's server metadata } } }
  /v2/health/live:
    get: { summary: Whether the server lives, security: [], responses: &health { "200": { description: It does }, "503": { description: Every worker is stuck } } }
  /v2/health/ready:
    get: { summary: Whether the server takes requests, security: [], responses: *health }
  /metrics:
    get: { summary: Metrics for Prometheus, responses: { "200": { description: Its text format } } }
  /stats:
    get: { summary: "Counts, and the rate and latency of the last 5 s", responses: { "200": { description: "requests, failed, in_flight, requests_per_s, median_ms and p95_ms" } } }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  schemas:
    Answer:  # it loses the keys that no op of the pipeline gives
      type: object
      required: [log_id, times_ms]
      properties:
        label: { type: string, description: The class }
        score: { type: number, description: "How sure the label or text is, from 0 to 1" }
        scores: { type: object, additionalProperties: { type: number }, description: Each class's score }
        labels: { type: array, items: { type: string }, description: Every class that applies }
        confident: { type: boolean, description: Whether the score reaches the threshold }
        objects: { type: array, items: { type: object }, description: "Each with label, score, box as x1, y1, x2, y2, and perhaps points and point_scores, polygon and angle, or polygons and area" }
        lines: { type: array, items: { type: object }, description: "Each with polygon, text and score" }
        regions: { type: array, items: { type: object }, description: "Each with label, area, box and polygons" }
        mask: { type: string, contentEncoding: base64, description: A PNG of class indices in base64 }
        heat: { type: string, contentEncoding: base64, description: A PNG of anomaly scores from 0 to 255 in base64 }
        areas: { type: object, additionalProperties: { type: integer }, description: Each class's pixels }
        text: { type: string, description: What was read }
        text_score: { type: number, description: The lowest score of the lines that make up the text }
        codes: { type: array, items: { type: object }, description: "Each with text, format and polygon" }
        code: { type: [string, "null"], description: "What the codes say; null if there is none, or if they differ" }
        value: { type: [number, "null"], description: The predicted number }
        unfamiliar: { type: boolean, description: The input is unlike the training data of a model that saw it }
        passes: { type: boolean, description: Whether the verdict is a pass }
        verdict: { type: string, enum: [pass, fail, review], description: A review is for a person to decide }
        reason: { type: string, description: "Why it does not pass, in words" }
        cause: { type: string, description: "The same in a short form, for counting" }
        reasons: { type: array, items: { type: string }, description: Why a rule failed it }
        log_id: { type: string, description: Names this request in the server's log }
        times_ms: { type: object, additionalProperties: { type: number }, description: Each op's time }
    Error:
      type: object
      required: [error]
      properties:
        error: { type: string }
        log_id: { type: string }
