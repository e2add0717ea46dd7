package metadata

import (
	"fmt"
	"slices"
)

// Table is the number of a metadata table.
type Table uint8

// The tables of ECMA-335, partition II, chapter 22.
const (
	Module Table = iota
	TypeRef
	TypeDef
	fieldPtr
	Field
	methodPtr
	MethodDef
	paramPtr
	param
	interfaceImpl
	MemberRef
	constant
	customAttribute
	fieldMarshal
	declSecurity
	classLayout
	fieldLayout
	standAloneSig
	eventMap
	eventPtr
	event
	propertyMap
	propertyPtr
	property
	methodSemantics
	methodImpl
	moduleRef
	TypeSpec
	implMap
	fieldRVA
	encLog
	encMap
	assemblyDef
	assemblyProcessor
	assemblyOS
	AssemblyRef
	assemblyRefProcessor
	assemblyRefOS
	file
	exportedType
	manifestResource
	nestedClass
	genericParam
	MethodSpec
	genericParamConstraint
)

// The tables of a Portable PDB.
const (
	Document Table = 0x30 + iota
	MethodDebugInformation
	localScope
	localVariable
	localConstant
	importScope
	stateMachineMethod
	customDebugInformation
)

const (
	tableCount = 64
	// noTable fills an unused tag of a coded index. It never has rows.
	noTable Table = tableCount - 1
	maxRow        = 1<<24 - 1
)

// Token names a row of a table.
type Token uint32

// Token returns the token of a row. Rows count from 1; one too large for a token gives the nil token.
func (t Table) Token(row uint32) Token {
	if row > maxRow {
		row = 0
	}
	return Token(t)<<24 | Token(row)
}

// Table returns the token's table.
func (t Token) Table() Table { return Table(t >> 24) }

// Row returns the token's row, which is 0 in a nil token.
func (t Token) Row() uint32 { return uint32(t) & maxRow }

func (t Token) String() string { return fmt.Sprintf("0x%08x", uint32(t)) }

// column is the type of a table's column: a Table for an index into it, or one of the constants below.
type column = Table

const (
	u16 column = tableCount + iota
	u32
	str
	guid
	blob
	typeDefOrRef
	hasConstant
	hasCustomAttribute
	hasFieldMarshal
	hasDeclSecurity
	memberRefParent
	hasSemantics
	methodDefOrRef
	memberForwarded
	implementation
	customAttributeType
	resolutionScope
	typeOrMethodDef
	hasCustomDebugInformation
	columnTypes
)

var attributed = []Table{
	MethodDef, Field, TypeRef, TypeDef, param, interfaceImpl, MemberRef, Module, declSecurity, property, event, standAloneSig,
	moduleRef, TypeSpec, assemblyDef, AssemblyRef, file, exportedType, manifestResource, genericParam, genericParamConstraint, MethodSpec,
}

// codedIndexes lists the tables that each kind of coded index can point into, by tag.
var codedIndexes = [columnTypes][]Table{
	typeDefOrRef:              {TypeDef, TypeRef, TypeSpec},
	hasConstant:               {Field, param, property},
	hasCustomAttribute:        attributed,
	hasFieldMarshal:           {Field, param},
	hasDeclSecurity:           {TypeDef, MethodDef, assemblyDef},
	memberRefParent:           {TypeDef, TypeRef, moduleRef, MethodDef, TypeSpec},
	hasSemantics:              {event, property},
	methodDefOrRef:            {MethodDef, MemberRef},
	memberForwarded:           {Field, MethodDef},
	implementation:            {file, AssemblyRef, exportedType},
	customAttributeType:       {noTable, noTable, MethodDef, MemberRef, noTable},
	resolutionScope:           {Module, moduleRef, AssemblyRef, TypeRef},
	typeOrMethodDef:           {TypeDef, MethodDef},
	hasCustomDebugInformation: slices.Concat(attributed, []Table{Document, localScope, localVariable, localConstant, importScope}),
}

const maxColumns = 9

// schema gives every table's columns: the size of each table is needed to find those after it.
var schema = [tableCount][]column{
	Module:                 {u16, str, guid, guid, guid},
	TypeRef:                {resolutionScope, str, str},
	TypeDef:                {u32, str, str, typeDefOrRef, Field, MethodDef},
	fieldPtr:               {Field},
	Field:                  {u16, str, blob},
	methodPtr:              {MethodDef},
	MethodDef:              {u32, u16, u16, str, blob, param},
	paramPtr:               {param},
	param:                  {u16, u16, str},
	interfaceImpl:          {TypeDef, typeDefOrRef},
	MemberRef:              {memberRefParent, str, blob},
	constant:               {u16, hasConstant, blob},
	customAttribute:        {hasCustomAttribute, customAttributeType, blob},
	fieldMarshal:           {hasFieldMarshal, blob},
	declSecurity:           {u16, hasDeclSecurity, blob},
	classLayout:            {u16, u32, TypeDef},
	fieldLayout:            {u32, Field},
	standAloneSig:          {blob},
	eventMap:               {TypeDef, event},
	eventPtr:               {event},
	event:                  {u16, str, typeDefOrRef},
	propertyMap:            {TypeDef, property},
	propertyPtr:            {property},
	property:               {u16, str, blob},
	methodSemantics:        {u16, MethodDef, hasSemantics},
	methodImpl:             {TypeDef, methodDefOrRef, methodDefOrRef},
	moduleRef:              {str},
	TypeSpec:               {blob},
	implMap:                {u16, memberForwarded, str, moduleRef},
	fieldRVA:               {u32, Field},
	encLog:                 {u32, u32},
	encMap:                 {u32},
	assemblyDef:            {u32, u16, u16, u16, u16, u32, blob, str, str},
	assemblyProcessor:      {u32},
	assemblyOS:             {u32, u32, u32},
	AssemblyRef:            {u16, u16, u16, u16, u32, blob, str, str, blob},
	assemblyRefProcessor:   {u32, AssemblyRef},
	assemblyRefOS:          {u32, u32, u32, AssemblyRef},
	file:                   {u32, str, blob},
	exportedType:           {u32, u32, str, str, implementation},
	manifestResource:       {u32, u32, str, implementation},
	nestedClass:            {TypeDef, TypeDef},
	genericParam:           {u16, u16, typeOrMethodDef, str},
	MethodSpec:             {methodDefOrRef, blob},
	genericParamConstraint: {genericParam, typeDefOrRef},

	Document:               {blob, guid, blob, guid},
	MethodDebugInformation: {Document, blob},
	localScope:             {MethodDef, importScope, localVariable, localConstant, u32, u32},
	localVariable:          {u16, u16, str},
	localConstant:          {str, blob},
	importScope:            {importScope, blob},
	stateMachineMethod:     {MethodDef, MethodDef},
	customDebugInformation: {hasCustomDebugInformation, guid, blob},
}

// Positions of the columns that are read.
const (
	moduleMVID = 2

	typeName, typeNamespace = 1, 2 // in TypeDef and TypeRef alike

	typeRefScope = 0

	typeDefFlags, typeDefFields, typeDefMethods = 0, 4, 5

	fieldFlags, fieldName = 0, 1

	methodBody, methodImplFlags, methodFlags, methodName, methodSignature, methodParams = 0, 1, 2, 3, 4, 5

	paramFlags, paramSequence = 0, 1

	memberRefClass, memberRefName, memberRefSignature = 0, 1, 2

	assemblyName, assemblyRefName = 7, 6

	attributeOwner, attributeConstructor, attributeValue = 0, 1, 2

	nestedInner, nestedOuter = 0, 1

	genericParamNumber, genericParamOwner, genericParamName = 0, 2, 3

	methodSpecMethod, methodSpecArguments = 0, 1
)
