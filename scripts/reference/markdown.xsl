<?xml version="1.0" encoding="UTF-8"?>
<!-- Makes docs/api.md of Doxygen's XML for the header. man-pages.awk counts on its shape: each entry
     is a third-level heading, then one sentence, then the rest. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text"/>
  <xsl:strip-space elements="doxygen"/>

  <xsl:template match="/doxygen/compounddef">
    <xsl:variable name="functions" select="sectiondef/memberdef[@kind = 'function']"/>
    <xsl:text>&lt;!-- Generated from include/rdmakit.h by `make header`. --&gt;&#10;&#10;</xsl:text>
    <xsl:text># API reference&#10;&#10;Each entry is a man page too, as in `man 3 rdk_send`.&#10;</xsl:text>
    <xsl:text>&#10;## Overview&#10;&#10;### rdmakit&#10;</xsl:text>
    <xsl:apply-templates select="briefdescription/para | detaileddescription/para"/>
    <xsl:text>&#10;Constants:&#10;&#10;</xsl:text>
    <xsl:apply-templates select="sectiondef/memberdef[@kind = 'define'][initializer]"/>
    <xsl:text>&#10;Functions:&#10;&#10;</xsl:text>
    <xsl:apply-templates select="$functions" mode="index"/>
    <xsl:text>&#10;## Functions&#10;</xsl:text>
    <xsl:apply-templates select="$functions" mode="entry"/>
    <xsl:text>&#10;## Types&#10;</xsl:text>
    <xsl:for-each select="innerclass">
      <xsl:apply-templates select="document(concat(@refid, '.xml'), /)/doxygen/compounddef" mode="entry"/>
    </xsl:for-each>
    <xsl:apply-templates select="sectiondef/memberdef[@kind = 'enum' or @kind = 'typedef']" mode="entry"/>
  </xsl:template>

  <xsl:template match="memberdef" mode="index">
    <xsl:value-of select="concat('- [`', name, '`](#', name, '): ')"/>
    <xsl:call-template name="line">
      <xsl:with-param name="paragraphs" select="briefdescription/para"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="memberdef | compounddef" mode="entry">
    <xsl:value-of select="concat('&#10;### ', name | compoundname, '&#10;')"/>
    <xsl:apply-templates select="briefdescription/para"/>
    <xsl:if test="string(argsstring)">
      <xsl:text>&#10;```c&#10;</xsl:text>
      <xsl:apply-templates select="." mode="declaration"/>
      <xsl:text>;&#10;```&#10;</xsl:text>
    </xsl:if>
    <xsl:apply-templates select="detaileddescription/para"/>
    <xsl:if test="enumvalue | sectiondef">
      <xsl:text>&#10;</xsl:text>
      <xsl:apply-templates select="enumvalue | sectiondef/memberdef"/>
    </xsl:if>
  </xsl:template>

  <!-- A declaration that is too long for a man page gets a line for each parameter. -->
  <xsl:template match="memberdef" mode="declaration">
    <xsl:variable name="whole">
      <xsl:if test="@kind = 'typedef'">typedef </xsl:if>
      <xsl:apply-templates select="type"/>
      <xsl:value-of select="concat(name, argsstring)"/>
    </xsl:variable>
    <xsl:choose>
      <xsl:when test="param and string-length($whole) > 70">
        <xsl:apply-templates select="type"/>
        <xsl:value-of select="concat(name, '(')"/>
        <xsl:for-each select="param">
          <xsl:text>&#10;    </xsl:text>
          <xsl:apply-templates select="type"/>
          <xsl:value-of select="declname"/>
          <xsl:if test="position() != last()">,</xsl:if>
        </xsl:for-each>
        <xsl:text>)</xsl:text>
      </xsl:when>
      <xsl:otherwise><xsl:value-of select="$whole"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="type">
    <xsl:value-of select="."/>
    <xsl:if test="substring(., string-length(.)) != '*'"><xsl:text> </xsl:text></xsl:if>
  </xsl:template>

  <!-- A field, an enumerator or a macro. -->
  <xsl:template match="memberdef | enumvalue">
    <xsl:variable name="comment" select="briefdescription/para | detaileddescription/para"/>
    <xsl:text>- `</xsl:text>
    <xsl:apply-templates select="type"/>
    <xsl:value-of select="concat(normalize-space(concat(name, argsstring, ' ', initializer)), '`')"/>
    <xsl:if test="$comment">: </xsl:if>
    <xsl:call-template name="line">
      <xsl:with-param name="paragraphs" select="$comment"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="para">
    <xsl:text>&#10;</xsl:text>
    <xsl:call-template name="line"/>
  </xsl:template>

  <xsl:template match="para[itemizedlist]">
    <xsl:text>&#10;</xsl:text>
    <xsl:for-each select="itemizedlist/listitem/para">
      <xsl:text>- </xsl:text>
      <xsl:call-template name="line"/>
    </xsl:for-each>
  </xsl:template>

  <xsl:template name="line">
    <xsl:param name="paragraphs" select="."/>
    <xsl:variable name="text">
      <xsl:for-each select="$paragraphs">
        <xsl:apply-templates/>
        <xsl:text> </xsl:text>
      </xsl:for-each>
    </xsl:variable>
    <xsl:value-of select="concat(normalize-space($text), '&#10;')"/>
  </xsl:template>

  <xsl:template match="computeroutput">`<xsl:value-of select="."/>`</xsl:template>
</xsl:stylesheet>
