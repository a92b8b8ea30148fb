openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /shelves/{id}:
    get:
      responses:
        200:
          description: One shelf
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Shelf"}
components:
  schemas:
    Shelf:
      type: object
      properties:
        stock:
          type: array
          items:
            properties:
              grade: {type: string, enum: [first-rate]}
